"""Graphs that the user stored in the object."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from cellfactor.input._columns import lookup
from cellfactor.kernels import CPU, as_matrix, summarize
from cellfactor.results import graph_slots

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import NDArray


def stored_links(adata: AnnData, key: str, argument: str, kept: NDArray[np.bool_]) -> sparse.csr_matrix:
    """Read a graph that scanpy, squidpy or `cf.pp` stored, by its key in `uns` or `obsp`, for the kept rows.

    Links from a row to itself stay only in a mixing matrix.
    """
    record = adata.uns.get(key)
    if isinstance(record, Mapping) and "connectivities_key" in record:
        key = record["connectivities_key"]
    elif key not in adata.obsp and graph_slots(key)["connectivities_key"] in adata.obsp:
        key = graph_slots(key)["connectivities_key"]
    matrix = as_matrix(lookup(adata.obsp, key, argument, "adata.obsp, nor a graph in adata.uns"), CPU).gather()
    summary = summarize(matrix)
    if not (summary.smallest >= 0 and summary.largest < np.inf):
        raise ValueError(f"obsp[{key!r}] holds negative, NaN or infinite weights. Build the graph again.")
    links = matrix.take_rows(kept).take_columns(np.flatnonzero(kept)).to_scipy()
    # The rows of a mixing matrix sum to one, or to less once the object has been subset.
    is_mixing = argument == "mixing_key" and matrix.row_sums().max() < 1.001
    if links.diagonal().any() and not is_mixing:
        links = links - sparse.diags(links.diagonal())
    return links


def stored_graph(adata: AnnData, key: str, kept: NDArray[np.bool_]) -> sparse.csr_matrix:
    """Read a stored cell graph, made symmetric by the larger weight."""
    links = stored_links(adata, key, "neighbors_key", kept)
    return links.maximum(links.T)
