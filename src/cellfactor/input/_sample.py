"""Gathers what the user says of the rows and genes: batches, graphs, positions and a mask."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import Space
from cellfactor.input._columns import lookup, read_groups
from cellfactor.input._genes import find_genes
from cellfactor.input._graphs import stored_graph
from cellfactor.methods import Sample

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import ArrayLike, NDArray

    from cellfactor.input._expression import Data


def read_sample(
    adata: AnnData,
    data: Data,
    *,
    batch_key: str | None = None,
    neighbors_key: str | None = None,
    mask_var: str | ArrayLike | None = None,
    space: Space | None = None,
) -> Sample:
    """Describe the rows that have counts."""
    kept = data.expression.kept
    return Sample(
        data.expression,
        batches=read_groups(adata, batch_key, "batch_key", kept),
        space=space or Space(np.zeros(kept.sum(), np.intp)),
        connectivities=None if neighbors_key is None else stored_graph(adata, neighbors_key, kept),
        mask=None if mask_var is None else _gene_mask(adata, data, mask_var),
        is_batched=batch_key is not None,
    )


def _gene_mask(adata: AnnData, data: Data, mask_var: str | ArrayLike) -> NDArray[np.bool_]:
    mask = np.asarray(lookup(adata.var, mask_var, "mask_var", "adata.var") if isinstance(mask_var, str) else mask_var)
    if mask.dtype != bool or mask.shape != (adata.n_vars,) or not mask.any():
        raise ValueError(f"mask_var must be True or False for each of the {adata.n_vars} genes, and keep some.")
    genes = data.expression.genes
    return np.isin(np.arange(len(genes)), find_genes(data.var_genes[mask], genes))
