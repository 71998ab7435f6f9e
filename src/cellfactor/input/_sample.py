"""Gathers what the user says of the rows and genes: batches, graphs, positions and a mask."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cellfactor._messages import some, warn
from cellfactor.geometry import Space
from cellfactor.input._columns import lookup, read_groups
from cellfactor.input._gene_names import gene_names, own_names
from cellfactor.input._genes import as_names, match_genes
from cellfactor.input._graphs import stored_graph
from cellfactor.methods import Sample

if TYPE_CHECKING:
    from collections.abc import Collection, Sequence

    from anndata import AnnData
    from numpy.typing import ArrayLike, NDArray

    from cellfactor.input._expression import Data


def read_sample(
    adata: AnnData,
    data: Data,
    *,
    batch_key: str | Sequence[str] | None = None,
    neighbors_key: str | None = None,
    mask_var: str | ArrayLike | None = None,
    space: Space | None = None,
    groupby: str | None = None,
) -> Sample:
    """Describe the rows that have counts."""
    kept = data.expression.kept
    return Sample(
        data.expression,
        batches=read_groups(adata, batch_key, "batch_key", kept),
        space=space or Space(np.zeros(kept.sum(), np.intp)),
        connectivities=None if neighbors_key is None else stored_graph(adata, neighbors_key, kept),
        mask=None if mask_var is None else _gene_mask(adata, data, mask_var),
        groups=None if groupby is None else pd.factorize(lookup(adata.obs, groupby, "groupby", "adata.obs"))[0],
        is_batched=batch_key is not None,
    )


def masked_names(adata: AnnData, mask_var: str | ArrayLike | None, gene_symbols: str | None) -> Collection[str]:
    """Name the features that `mask_var` picks, which need not be genes."""
    if mask_var is None:
        return ()
    mask = _read_mask(adata, mask_var)
    return own_names(gene_names(adata.var, gene_symbols))[mask] if mask.dtype == bool else list(mask)


def _read_mask(adata: AnnData, mask_var: str | ArrayLike) -> NDArray[Any]:
    if isinstance(mask_var, str):
        mask_var = lookup(adata.var, mask_var, "mask_var", "adata.var")
        has_names = False
    else:
        has_names = np.ndim(mask_var) == 1 and pd.api.types.infer_dtype(mask_var) == "string"
    if isinstance(mask_var, pd.Series) and mask_var.index.is_unique and set(mask_var.index) == set(adata.var_names):
        mask_var = mask_var.reindex(adata.var_names)
    mask = np.asarray(mask_var)
    if not has_names and (mask.dtype != bool or mask.shape != (adata.n_vars,) or not mask.any()):
        raise ValueError(
            f"mask_var must be True or False for each of the {adata.n_vars} genes, and keep some, or else list names."
        )
    return mask


def _gene_mask(adata: AnnData, data: Data, mask_var: str | ArrayLike) -> NDArray[np.bool_]:
    mask = _read_mask(adata, mask_var)
    if mask.dtype == bool:
        return data.expression.genes.isin(data.genes.of_var[mask])
    match = match_genes(as_names(mask), data.genes.names, one_to_one=False)
    if len(missing := np.delete(mask, match.wanted)):
        warn(f"{len(missing)} of the genes in mask_var are not in the data, or are ambiguous: {some(missing)}.")
    return data.expression.genes.isin(match.table["gene"])
