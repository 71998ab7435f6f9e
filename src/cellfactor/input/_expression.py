"""The one way in for an expression matrix: check it, put it on the scale of counts, and name its genes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cellfactor._messages import tell
from cellfactor.geometry import Expression
from cellfactor.input._gene_names import gene_names, is_gene_expression, own_names
from cellfactor.input._genes import match_genes
from cellfactor.input._scale import Scale, log_base, recorded_base, scale_of
from cellfactor.input._source import choose_source, cure
from cellfactor.kernels import as_matrix, check_values, pick_device, summarize
from cellfactor.results import Genes

if TYPE_CHECKING:
    from collections.abc import Collection

    from anndata import AnnData
    from numpy.typing import NDArray

    from cellfactor.input._source import Source
    from cellfactor.kernels import Matrix


@dataclass(frozen=True)
class Data:
    """An object's expression, where it came from, and how its genes relate to the object's `var`."""

    expression: Expression
    source: Source
    genes: Genes


def read_expression(
    adata: AnnData,
    source: Source,
    device: str | None,
    *,
    needs_counts: bool = False,
    needs_all_genes: bool = True,
    features: Collection[str] = (),
) -> Data:
    """Read gene expression, and any other `features` named, for the rows that have counts and lie on the tissue."""
    if source.values not in {"auto", "counts", "log"}:
        raise ValueError(f"values={source.values!r} is not known. Use 'auto', 'counts' or 'log'.")
    source = choose_source(adata, source, needs_counts=needs_counts, needs_all_genes=needs_all_genes)
    array, var = source.read(adata)
    if array is None:
        raise ValueError(f"{source.name} is empty. {cure(adata, source, needs_counts)}")
    matrix, names = as_matrix(array, pick_device(device, array)), gene_names(var, source.gene_symbols)
    used = used_features(var, names, features)
    if not used.all():
        tell(f"Leaving out {(~used).sum():,} features of {source.name} that are not gene expression.")
        matrix = matrix.take_columns(np.flatnonzero(used))
    matrix = _as_counts(adata, source, matrix, needs_counts)

    genes = distinct_genes(names, used)
    if len(genes.names) < matrix.n_columns:
        matrix = matrix.merge_columns(pd.factorize(genes.of_var[used])[0])
    if source.use_raw:
        genes = Genes(genes.names, _raw_genes_of_var(adata, source, genes.names, features))
    totals = matrix.row_sums()
    kept = matrix.device.to_host(totals > 0) & _on_tissue(adata)
    if not kept.any():
        raise ValueError(f"No row of {source.name} with obs['in_tissue'] set has counts. Check or drop that column.")
    expression = Expression(matrix, totals, own_names(genes.names), np.ones(adata.n_obs, bool))
    return Data(expression.take_rows(kept), source, genes)


def used_features(var: pd.DataFrame, names: pd.DataFrame, features: Collection[str] = ()) -> NDArray[np.bool_]:
    """Flag gene expression, and the other `features` unless a gene has their name."""
    genes, own = is_gene_expression(var), own_names(names)
    return genes if genes.all() else genes | (own.isin(features) & ~own.isin(own[genes]))


def distinct_genes(names: pd.DataFrame, used: NDArray[np.bool_]) -> Genes:
    """Make one gene of the used rows that have the same name."""
    own = own_names(names)
    return Genes(names[used][~own[used].duplicated()].reset_index(drop=True), own.where(used))


def _raw_genes_of_var(adata: AnnData, source: Source, raw: pd.DataFrame, features: Collection[str]) -> pd.Index:
    names = gene_names(adata.var, source.gene_symbols)
    own = distinct_genes(names, used_features(adata.var, names, features))
    match = match_genes(own.names, raw).table
    return pd.Index(pd.Series(match["gene"].to_numpy(), match["name"], object).reindex(own.of_var), dtype=object)


def _as_counts(adata: AnnData, source: Source, matrix: Matrix, needs_counts: bool) -> Matrix:
    """Check the values. Logged ones are refused for a count model, and otherwise undone."""
    summary, recorded = summarize(matrix), recorded_base(adata)
    check_values(summary, source.name, cure(adata, source, needs_counts) if summary.smallest < 0 else "")
    if source.may_be_scaled(adata) and scale_of(matrix, recorded, maybe_scaled=True) is Scale.SCALED:
        raise ValueError(
            f"{source.name} holds scaled values, to judge by var['std']. {cure(adata, source, needs_counts)} "
            "If they are not scaled, pass values='counts' or 'log'."
        )
    base = None if source.values == "counts" else log_base(matrix, summary, recorded)
    if source.values == "log":
        base = base or recorded or np.e
        if summary.largest * np.log(base) > np.log(np.finfo(np.float32).max) / 4:
            raise ValueError(
                f"{source.name} reaches {summary.largest:g}, too much for values='log'. Pass values='auto'."
            )
    if base is None:
        return matrix
    if needs_counts:
        raise ValueError(
            f"{source.name} holds logged values, but this model needs counts. {cure(adata, source, True)} "
            "If these are counts, pass values='counts'."
        )
    factor = np.float32(np.log(base))
    return matrix.map_values(lambda data: np.expm1(data * factor))


def _on_tissue(adata: AnnData) -> Any:
    """Read Space Ranger's flag, in whatever type it has by now."""
    if "in_tissue" not in adata.obs:
        return True
    return ~adata.obs["in_tissue"].astype(str).str.lower().isin(["0", "0.0", "false"]).to_numpy()
