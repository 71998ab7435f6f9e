"""A cell's neighbours, and their weights."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry._graphs import check_neighbors, neighbor_distances

if TYPE_CHECKING:
    from scipy import sparse

    from cellfactor.geometry._expression import Floats
    from cellfactor.kernels import Device


_NEIGHBORS = 15


def neighbor_links(
    device: Device, points: Floats, links: sparse.csr_matrix | None, n_neighbors: int
) -> sparse.csr_matrix:
    """Link each point to its neighbours with weights of at most one, or bring the given `links` to that scale."""
    if links is None:
        links = neighbor_distances(device, device.floats(points), n_neighbors)
        if links.nnz:
            links.data = adaptive_weights(links.data.reshape(len(points), -1)).ravel()
    elif links.nnz:
        links = links / links.max()
    return links


def neighbor_count(n_neighbors: int | None, n_cells: int) -> int:
    """Return the user's number if there are that many other cells. By default few cells get few neighbours."""
    if n_neighbors is None:  # or each neighbourhood would span several types
        n_neighbors = min(_NEIGHBORS, max(3, n_cells // 25))
    check_neighbors(n_neighbors)
    return max(1, min(n_neighbors, n_cells - 1))


def adaptive_weights(distances: Floats) -> Floats:
    """Weigh sorted neighbours on each cell's own scale, so that a rare type's links to other types count for little."""
    beyond = distances**2 - distances[:, :1] ** 2
    return np.exp(-beyond / (2 * beyond[:, [distances.shape[1] // 3]] + 1e-6))
