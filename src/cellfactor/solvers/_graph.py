"""Sparse matrices that couple rows: a cell graph, and the mixing between spots."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from cellfactor.kernels import as_matrix
from cellfactor.solvers._updates import inner

if TYPE_CHECKING:
    from cellfactor.kernels import Array, Device


class Graph:
    """A symmetric adjacency matrix `A` on a device."""

    def __init__(self, adjacency: sparse.csr_matrix, device: Device) -> None:
        self.adjacency = as_matrix(adjacency, device).persist()
        self.degrees = self.adjacency.row_sums()[:, None]

    @classmethod
    def between_rows(cls, links: sparse.csr_matrix, device: Device) -> Graph | None:
        """Make a graph with a mean degree of one from the links between different rows, if there are any."""
        links = links + links.T
        if links.diagonal().any():
            links = links - sparse.diags(links.diagonal())
        if not links.data.any():
            return None
        links.data = links.data * float(links.shape[0] / links.data.sum(dtype=float))
        return cls(links, device)

    @property
    def n_neighbours(self) -> float:
        """The number of equal links that would average out as much noise as a usual row's do."""
        squares = self.adjacency.map_values(np.square).row_sums().sum()
        return float((self.degrees**2).sum() / squares)

    def roughness(self, scores: Array) -> Array:
        """Return `Tr(Hᵀ L H)`."""
        return inner(self.degrees * scores - self.adjacency.dot(scores), scores)


class Mixing:
    """A mixing matrix `S` on a device: `S[i, j]` is the share of spot `i` that is measured at spot `j`."""

    def __init__(self, shares: sparse.csr_matrix, device: Device) -> None:
        self._forward, self._backward = (as_matrix(side, device).persist() for side in (shares, shares.T))
        self.row_sums = self._forward.row_sums()[:, None]

    def spread(self, scores: Array) -> Array:
        """Return `Sᵀ H`."""
        return self._backward.dot(scores)

    def collect(self, measured: Array) -> Array:
        """Return `S M`."""
        return self._forward.dot(measured)
