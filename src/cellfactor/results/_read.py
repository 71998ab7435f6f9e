"""Reads a fit's slots back, for plots, tables and scores."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cellfactor._lazy import in_memory, load_annotations
from cellfactor._messages import some
from cellfactor._names import column_names, unknown_names
from cellfactor.results._records import read_record, stored_gene_names
from cellfactor.results._slots import scores_slot

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData
    from numpy.typing import NDArray

    from cellfactor.methods import Tool


@dataclass(frozen=True)
class Fit:
    """A stored fit, as it stands in an object that the user may have subset since."""

    key: str
    tool: Tool
    record: Mapping[str, Any]
    factors: list[str]
    scores: NDArray[np.float32]
    loadings: NDArray[np.float32]
    used: NDArray[np.bool_]
    var: pd.DataFrame
    """The table of the genes that `loadings`, `used` and `markers` go by."""
    genes: pd.Index
    """Their names for display."""
    markers: NDArray[np.float32] | None
    empty: NDArray[np.bool_]

    @property
    def params(self) -> Mapping[str, Any]:
        """The arguments of the call, without those that were `None`."""
        return self.record["params"]

    def with_unknown_populations(self) -> Fit:
        """Add to `factors` and `loadings` the populations that an annotation numbered."""
        model = self.record["model"]
        if "types" not in model:
            return self
        names = _model_var(self.record)
        extra = pd.DataFrame(model["loadings"][:, len(self.factors) :], shown_genes(names, self.record))
        loadings = extra[~extra.index.duplicated()].reindex(self.genes, fill_value=0).to_numpy() * self.used[:, None]
        factors = [*self.factors, *unknown_names(extra.shape[1], list(model["types"]))]
        return replace(self, factors=factors, loadings=np.column_stack([self.loadings, loadings]))


def read_fit(adata: AnnData, key: str | None, *tools: Tool) -> Fit:
    """Read the fit stored under `key`, which must come from one of `tools` if any is named. Tables are read by name."""
    load_annotations(adata)
    key, record = read_record(adata.uns, key, *tools)
    factors = [str(name) for name in record["factors"]]

    def table(slot: str, name: str) -> NDArray[np.float32]:
        return _by_name(in_memory(getattr(adata, slot)[name]), factors, f"{slot}[{name!r}]")

    try:
        scores, empty = table("obsm", scores_slot(key, record["tool"])), adata.obs[f"{key}_empty"].to_numpy(bool)
    except KeyError as error:
        raise KeyError(f"The fit {key!r} has lost its slot {error}. Run the tool again.") from None
    markers = table("varm", f"{key}_markers") if f"{key}_markers" in adata.varm else None
    # `var` lacks the genes that only `.raw` has, and `anndata.concat` drops `varm`.
    if record["params"].get("use_raw") or f"{key}_loadings" not in adata.varm or f"{key}_used" not in adata.var:
        var = _model_var(record)
        loadings, used = record["model"]["loadings"][:, : len(factors)], np.ones(len(var), bool)
        if "marker_matches" in record:
            listed = record["marker_matches"].pivot_table(
                "weight", "gene", "cell_type", "first", fill_value=0, observed=True
            )
            markers = listed.reindex(var.index, columns=factors, fill_value=0).to_numpy(np.float32)
        elif markers is not None:
            listed = pd.DataFrame(markers, shown_genes(adata.var, record))
            markers = listed[~listed.index.duplicated()].reindex(var.index, fill_value=0).to_numpy()
    else:
        var, loadings, used = adata.var, table("varm", f"{key}_loadings"), adata.var[f"{key}_used"].to_numpy(bool)
    return Fit(
        key, record["tool"], record, factors, scores, loadings, used, var, shown_genes(var, record), markers, empty
    )


def _model_var(record: Mapping[str, Any]) -> pd.DataFrame:
    """Return the names of a model's genes as a table like `var`."""
    return stored_gene_names(record).set_axis(pd.Index(record["model"]["genes"], dtype=object))


def shown_genes(var: pd.DataFrame, record: Mapping[str, Any]) -> pd.Index:
    """Name genes as the user does: by `gene_symbols`, or like the markers, or else as the fit did."""
    for column in (
        record["params"].get("gene_symbols"),
        record.get("markers_matched_on"),
        record["gene_names"]["kinds"][0],
    ):
        if column in var:
            names = var[column].to_numpy(object, na_value="").astype(str)
            return pd.Index(np.where(names == "", var.index, names), dtype=object)
    return var.index


def _by_name(table: Any, factors: list[str], place: str) -> NDArray[np.float32]:
    """Return a table's columns in the order of the factors, however the user has sorted or joined it."""
    cure = "Restore its columns, or run the tool again on the whole object."
    if isinstance(table, pd.DataFrame):
        columns = column_names(factors)
        if lost := [name for name in columns if name not in table]:
            raise ValueError(
                f"{place} has no column for {some(lost)}: it was renamed, or joined to another fit's. {cure}"
            )
        if table.isna().any(axis=None):
            raise ValueError(f"{place} has missing values, as after joining fits of different types. {cure}")
        table = table[columns]
    if table.shape[1] != len(factors):
        raise ValueError(f"{place} has {table.shape[1]} columns, and the fit {len(factors)} factors. {cure}")
    return np.asarray(table)
