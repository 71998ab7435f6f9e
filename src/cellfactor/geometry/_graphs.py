"""Graphs of nearest neighbours."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from cellfactor.kernels import Matrix, neighbors
from cellfactor.solvers import truncated_svd

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.kernels import Array, Device

_AXES, _MOST_SPARSE_ROWS = 58, 25_000

MAX_EDGES = 200_000_000
"""The most links in a graph or mixing matrix. Building one takes about 50 bytes a link."""


def check_neighbors(n_neighbors: int) -> None:
    """Refuse what is no number of neighbours."""
    if not isinstance(n_neighbors, int | np.integer) or n_neighbors < 1:
        raise ValueError(f"n_neighbors must be a whole number of at least 1, not {n_neighbors!r}.")


def neighbor_distances(device: Device, points: Array | Matrix, n_neighbors: int) -> sparse.csr_matrix:
    """Store the distances from each row to its nearest others, or to all others if there are fewer."""
    check_neighbors(n_neighbors)
    n_rows = points.shape[0]
    count = min(int(n_neighbors), n_rows - 1)
    if n_rows * count > MAX_EDGES:
        raise ValueError(
            f"A graph of {count:,} neighbours on {n_rows:,} cells has {n_rows * count:,} links and needs about "
            f"{n_rows * count * 50 / 2**30:.0f} GiB. Pass n_neighbors={MAX_EDGES // n_rows} or fewer; 15 is usual."
        )
    if isinstance(points, Matrix) and n_rows > _MOST_SPARSE_ROWS:
        # Comparing every pair of sparse rows would take hours; their main axes keep most of each distance.
        points = truncated_svd(points, min(_AXES, points.n_columns), np.random.default_rng(0)).scores
    places, distances = neighbors(device, points, count)
    return sparse.csr_matrix((distances.ravel(), places.ravel(), np.arange(n_rows + 1) * count), (n_rows, n_rows))


def gaussian_graph(distances: sparse.csr_matrix, *, mutual: bool) -> sparse.csr_matrix:
    """Weigh links by `exp(-d² / 2σ²)`, `σ` being their median length, and keep those found both ways or either way."""
    weights = distances.copy()
    width = np.median(weights.data) if weights.nnz else 0
    weights.data = np.exp(-0.5 * (weights.data / width) ** 2) if width > 0 else (weights.data == 0).astype(np.float32)
    return weights.minimum(weights.T) if mutual else weights.maximum(weights.T)


def row_shares(weights: sparse.csr_matrix) -> sparse.csr_matrix:
    """Scale each row to sum to one. A row with no link links to itself."""
    totals = np.asarray(weights.sum(axis=1), np.float64).ravel()
    lonely = totals == 0
    return (sparse.diags(1 / (totals + lonely)) @ weights + sparse.diags(lonely * 1.0)).astype(np.float32).tocsr()


def subgraph(links: sparse.csr_matrix | None, keep: NDArray[np.bool_]) -> sparse.csr_matrix | None:
    """Keep the links among some rows, if there is a graph."""
    return links if links is None or keep.all() else links[keep][:, keep]


def hop_diameter(links: sparse.csr_matrix) -> int:
    """Count the links, taken both ways, between the two ends of a graph's largest connected part."""
    parts = connected_components(links, directed=False)[1]
    end = int(np.argmax(parts == np.bincount(parts).argmax()))
    for _ in range(2):
        hops = np.nan_to_num(dijkstra(links, directed=False, indices=end, unweighted=True), posinf=-1)
        end = int(hops.argmax())
    return int(hops[end])
