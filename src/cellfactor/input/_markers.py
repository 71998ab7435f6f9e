"""Matches a user's markers to the genes of the data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cellfactor._lazy import in_memory
from cellfactor._messages import some, warn
from cellfactor._names import column_name
from cellfactor.input._gene_names import gene_names, own_names
from cellfactor.input._genes import as_names, match_genes
from cellfactor.markers import marker_table
from cellfactor.results import marker_notes_key

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import NDArray

    from cellfactor.input._aliases import Counterparts
    from cellfactor.input._genes import GeneMatch
    from cellfactor.markers import Markers


@dataclass(frozen=True)
class MarkerSet:
    """Markers that the data has."""

    types: list[str]
    weights: NDArray[np.float32]
    """Genes by types: positive for markers, negative for negative markers."""
    n_absent: NDArray[np.intp]
    """For each type, how many of its positive markers the data lacks."""
    notes: dict[str, Any]
    """What `uns` keeps of the matching."""


def read_marker_set(
    adata: AnnData,
    markers: Markers | str,
    genes: pd.DataFrame,
    orthologues: Counterparts | None = None,
    gene_symbols: str | None = None,
) -> MarkerSet:
    """Match markers to a table of `gene_names`, and warn of those that were lost or found under another name."""
    table = marker_table(_from_varm(adata, markers, gene_symbols) if isinstance(markers, str) else markers)
    codes, types = pd.factorize(table["cell_type"])
    match = match_genes(as_names(table["gene"]), genes, orthologues, one_to_one=False)
    places, given = (match.genes, codes[match.wanted]), table["weight"].to_numpy()[match.wanted]
    positive, negative = np.zeros((2, len(genes), len(types)), np.float32)
    np.maximum.at(positive, places, given)
    np.minimum.at(negative, places, given)
    # A gene that is listed for a type under one name, and against it under another, says nothing about it.
    weights = (positive + negative) * (positive * negative == 0)
    supported = (weights > 0).any(axis=0)
    if not supported.any():
        raise ValueError(
            f"None of the positive markers ({some(table['gene'].unique(), 3)}) is among the genes of the data "
            f"({some(genes.iloc[:3, 0])}, ...). {_ambiguity(match)} Give both the same kind of gene name, such as "
            "symbols, in `var_names` or any column of `var`."
        )
    missing, dropped = table["gene"].drop(match.wanted).unique(), types[~supported]
    _report(match, list(missing), list(dropped))
    matches = match.table.rename(columns={"name": "marker"}).assign(weight=weights[places])
    matches.insert(0, "cell_type", pd.Series(types[places[1]].to_numpy(), dtype=object))
    notes = {
        "marker_matches": matches,
        "markers_matched_on": match.column,
        "missing_markers": np.array(missing, object),
        "dropped_types": np.array(dropped, object),
    }
    lost = np.delete(np.where(table["weight"] > 0, codes, len(types)), match.wanted)
    n_absent = np.bincount(lost, minlength=len(types) + 1)[:-1]
    return MarkerSet(list(types[supported]), weights[:, supported], n_absent[supported], notes)


def _ambiguity(match: GeneMatch) -> str:
    choices = [f"{name} ({' or '.join(genes)})" for name, genes in match.ambiguous.items()]
    return f"These names stand for several genes, so write the one that you mean: {some(choices)}." if choices else ""


def _report(match: GeneMatch, missing: list[str], dropped: list[str]) -> None:
    aliases = match.table[match.table["by"] == "alias"].drop_duplicates().groupby("name", sort=False)["gene"]
    renamed = [f"{name} as {' and '.join(genes)}" for name, genes in aliases]
    notes = [
        f"{len(missing)} markers are not in the data: {some(missing)}." if missing else "",
        _ambiguity(match),
        f"These types have no marker left: {some(dropped)}." if dropped else "",
        f"{len(renamed)} markers were found under another name: {some(renamed)}." if renamed else "",
    ]
    if any(notes):
        where = "The result's entry in uns has all 'marker_matches', 'missing_markers' and 'dropped_types'."
        warn(" ".join([*filter(None, notes), where]))


def _from_varm(adata: AnnData, key: str, gene_symbols: str | None) -> pd.DataFrame:
    if key not in adata.varm:
        raise KeyError(
            f"markers={key!r} is not a key of adata.varm. Read a file with cf.read_markers, and scanpy's test results "
            "with sc.get.rank_genes_groups_df(adata, None)."
        )
    stored, var_genes = in_memory(adata.varm[key]), own_names(gene_names(adata.var, gene_symbols))
    if not isinstance(stored, pd.DataFrame):
        raise TypeError(f"varm[{key!r}] has no column names. Build it with cf.pp.marker_matrix.")
    notes = in_memory(adata.uns.get(marker_notes_key(adata.uns, key), {}))
    true_names = {column_name(str(name)): str(name) for name in notes.get("types", ())}
    types = np.array([true_names.get(column, column) for column in stored], object)
    weights = stored.to_numpy(np.float32)
    columns, rows = np.nonzero(weights.T)
    table = pd.DataFrame({"cell_type": types[columns], "gene": var_genes[rows], "weight": weights[rows, columns]})
    table.attrs["distinct_types"] = list(types)  # columns are types of their own, however alike their names
    return table
