"""A first, model-free view of the cells: scaled genes, principal components and a neighbour graph."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from cellfactor.input._graphs import neighbor_distances, row_shares
from cellfactor.input._selection import gene_moments
from cellfactor.kernels import CPU, as_matrix
from cellfactor.solvers import align_batches, truncated_svd, unit_rows

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.kernels import Matrix

    Floats = NDArray[Any]

_COMPONENTS = 40
VARIANCE_FLOOR = 0.2  # keeps a gene seen in two cells from weighing as much as a real marker


@dataclass(frozen=True)
class Components:
    """Log-normalised cells, with each gene divided by its spread. Only `matrix` is on the device."""

    matrix: Matrix
    means: Floats
    """Each gene's mean before that division."""
    spreads: Floats
    axes: Floats
    """Genes by principal components."""
    components: Floats
    """Cells by principal components."""


@dataclass(frozen=True)
class Landscape(Components):
    """Those cells with their graph."""

    aligned: Floats
    """The components, with batch taken out."""
    walk: sparse.csr_matrix
    """One step of a random walk on the graph, staying put included."""

    @cached_property
    def _steps(self) -> Matrix:
        return as_matrix(self.walk, CPU).persist()

    def smooth(self, values: Floats, steps: int = 1) -> Floats:
        """Average values over each cell's neighbourhood."""
        table = values.reshape(len(values), -1)
        for _ in range(steps):
            table = self._steps.dot(table)
        return table.reshape(values.shape)

    def dot(self, by_gene: Floats) -> Floats:
        """Multiply the scaled matrix by an array on the host."""
        device = self.matrix.device
        return device.to_host(self.matrix.dot(device.floats(by_gene)))

    def profiles(self, weights: Floats) -> Floats:
        """Return the mean scaled profile under each column of weights, as genes by columns."""
        device = self.matrix.device
        return device.to_host(self.matrix.tdot(device.floats(weights / np.maximum(weights.sum(axis=0), 1e-20))))


def principal_components(logged: Matrix, rng: np.random.Generator) -> Components:
    """Scale the genes of log-normalised cells, and find their main axes."""
    device, n_cells = logged.device, logged.shape[0]
    logged = logged.persist()
    means, squares = gene_moments(logged)
    spreads = np.sqrt(np.maximum(squares - means**2, 0) + VARIANCE_FLOOR).astype(np.float32)
    matrix = logged.scale_columns(1 / spreads).persist()
    rank = max(1, min(_COMPONENTS, n_cells // 5, matrix.n_columns))
    components, axes = truncated_svd(matrix, rank, rng, groups=device.xp.ones((n_cells, 1), np.float32))
    return Components(matrix, means.astype(np.float32), spreads, device.to_host(axes), device.to_host(components))


def survey(
    logged: Matrix,
    batches: NDArray[np.intp],
    links: sparse.csr_matrix | None,
    n_neighbors: int,
    rng: np.random.Generator,
) -> Landscape:
    """Survey log-normalised cells. `links` stands in for the neighbour search."""
    device, n_cells = logged.device, logged.shape[0]
    cells = principal_components(logged, rng)
    aligned = align_batches(cells.components, batches)
    if links is None:
        # By angle, since a cell's distance from the origin is mostly its depth.
        links = neighbor_distances(device, device.floats(unit_rows(aligned)), neighbour_count(n_neighbors, n_cells))
        if links.nnz:
            links.data = adaptive_weights(links.data.reshape(n_cells, -1)).ravel()
    elif links.nnz:
        links = links / links.max()
    return Landscape(**vars(cells), aligned=aligned, walk=row_shares(links + sparse.identity(n_cells, np.float32)))


def neighbour_count(n_neighbors: int, n_cells: int) -> int:
    """Give few cells few neighbours, or each neighbourhood would span several types."""
    return min(n_neighbors, max(3, n_cells // 25))


def adaptive_weights(distances: Floats) -> Floats:
    """Weigh sorted neighbours on each cell's own scale, so that a rare type's links to other types count for little."""
    beyond = distances**2 - distances[:, :1] ** 2
    return np.exp(-beyond / (2 * beyond[:, [distances.shape[1] // 3]] + 1e-6))
