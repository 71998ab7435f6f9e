"""Matches a user's markers to the genes of the data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cellfactor._messages import some, warn
from cellfactor._names import column_name
from cellfactor.input._genes import find_genes, symbols_hint
from cellfactor.markers._table import marker_table

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import NDArray

    from cellfactor.input._genes import Counterparts
    from cellfactor.markers import Markers


@dataclass(frozen=True)
class MarkerSet:
    """Markers that the data has."""

    types: list[str]
    weights: NDArray[np.float32]
    """Genes by types: positive for markers, negative for negative markers."""
    missing: list[str]
    """The markers that the data lacks."""
    dropped: list[str]
    """The types left with no positive marker."""

    @property
    def record(self) -> dict[str, Any]:
        """What goes into `uns`."""
        return {"missing_markers": np.array(self.missing, object), "dropped_types": np.array(self.dropped, object)}


def read_marker_set(
    adata: AnnData,
    markers: Markers | str,
    genes: pd.Index,
    var_genes: pd.Index,
    var: pd.DataFrame,
    orthologues: Counterparts | None = None,
) -> MarkerSet:
    """Match markers to distinct `genes`. `var_genes` names the rows of `varm`, and `var` serves for hints."""
    table = marker_table(_from_varm(adata, markers, var_genes) if isinstance(markers, str) else markers)
    codes, types = pd.factorize(table["cell_type"])
    places = find_genes(table["gene"], genes, orthologues)
    found = places >= 0
    weights = np.zeros((len(genes), len(types)), np.float32)
    weights[places[found], codes[found]] = table["weight"].to_numpy()[found]
    supported = (weights > 0).any(axis=0)
    if not supported.any():
        raise ValueError(
            f"None of the positive markers ({some(table['gene'].unique(), 3)}) is among the genes of the data "
            f"({some(genes[:3])}, ...). "
            + (symbols_hint(table["gene"], var) or "Give both the same kind of gene name, such as symbols.")
        )
    missing, dropped = list(table["gene"][~found].unique()), list(types[~supported])
    notes = [f"{len(missing)} markers are not in the data: {some(missing)}."] if missing else []
    if dropped:
        notes.append(f"These types have no marker left: {some(dropped)}.")
    if notes:
        warn(" ".join([*notes, "The result's entry in uns lists them, as 'missing_markers' and 'dropped_types'."]))
    return MarkerSet(list(types[supported]), weights[:, supported], missing, dropped)


def _from_varm(adata: AnnData, key: str, var_genes: pd.Index) -> pd.DataFrame:
    if key not in adata.varm:
        raise KeyError(
            f"markers={key!r} is not a key of adata.varm. Read a file with cf.read_markers, and scanpy's test results "
            "with sc.get.rank_genes_groups_df(adata, None)."
        )
    stored = adata.varm[key]
    if not isinstance(stored, pd.DataFrame):
        raise TypeError(f"varm[{key!r}] has no column names. Build it with cf.pp.marker_matrix.")
    true_names = {column_name(str(name)): str(name) for name in adata.uns.get(key, {}).get("types", ())}
    types = np.array([true_names.get(column, column) for column in stored], object)
    weights = stored.to_numpy(np.float32)
    columns, rows = np.nonzero(weights.T)
    return pd.DataFrame({"cell_type": types[columns], "gene": var_genes[rows], "weight": weights[rows, columns]})
