"""A first, model-free view of the cells: scaled genes, principal components and a neighbour graph."""

from __future__ import annotations

from dataclasses import dataclass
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

SKETCH_SIZE = 30_000
"""The most cells that loadings are learned on. A type of 0.1% has 30 of them."""

_COMPONENTS = 40
VARIANCE_FLOOR = 0.2  # keeps a gene seen in two cells from weighing as much as a real marker


def draw_sketch(
    n_rows: int, rng: np.random.Generator, favoured: NDArray[np.bool_] | None = None, size: int | None = None
) -> NDArray[np.bool_]:
    """Pick rows at random, or all if they are few. Up to half of the places go first to the favoured rows."""
    size = size or SKETCH_SIZE
    if n_rows <= size:
        return np.ones(n_rows, bool)
    order = rng.random(n_rows)
    if favoured is not None:
        order[rng.permutation(np.flatnonzero(favoured))[: size // 2]] = -1
    return order <= np.partition(order, size - 1)[size - 1]


@dataclass(frozen=True)
class Landscape:
    """Log-normalised cells, with each gene divided by its spread. Only `matrix` is on the device."""

    matrix: Matrix
    means: Floats
    """Each gene's mean before that division."""
    spreads: Floats
    axes: Floats
    """Genes by principal components."""
    components: Floats
    """Cells by principal components."""
    aligned: Floats
    """The same, with batch taken out."""
    walk: sparse.csr_matrix
    """One step of a random walk on the graph, staying put included."""

    def smooth(self, values: Floats, steps: int = 1) -> Floats:
        """Average values over each cell's neighbourhood."""
        walk, table = as_matrix(self.walk, CPU), values.reshape(len(values), -1)
        for _ in range(steps):
            table = walk.dot(table)
        return table.reshape(values.shape)

    def dot(self, by_gene: Floats) -> Floats:
        """Multiply the scaled matrix by an array on the host."""
        device = self.matrix.device
        return device.to_host(self.matrix.dot(device.floats(by_gene)))

    def profiles(self, weights: Floats) -> Floats:
        """Return the mean scaled profile under each column of weights, as genes by columns."""
        device = self.matrix.device
        return device.to_host(self.matrix.tdot(device.floats(weights / np.maximum(weights.sum(axis=0), 1e-20))))


def survey(
    logged: Matrix,
    batches: NDArray[np.intp],
    links: sparse.csr_matrix | None,
    n_neighbors: int,
    rng: np.random.Generator,
) -> Landscape:
    """Survey log-normalised cells. `links` stands in for the neighbour search."""
    device, n_cells = logged.device, logged.shape[0]
    logged = logged.persist()
    means, squares = gene_moments(logged)
    spreads = np.sqrt(np.maximum(squares - means**2, 0) + VARIANCE_FLOOR).astype(np.float32)
    matrix = logged.scale_columns(1 / spreads).persist()
    rank = max(1, min(_COMPONENTS, n_cells // 5, matrix.n_columns))
    components, axes = map(
        device.to_host, truncated_svd(matrix, rank, rng, groups=device.xp.ones((n_cells, 1), np.float32))
    )
    aligned = align_batches(components, batches)
    if links is None:
        # By angle, since a cell's distance from the origin is mostly its depth. Few cells get few neighbours.
        count = min(n_neighbors, max(3, n_cells // 25))
        links = _adaptive_weights(neighbor_distances(device, device.floats(unit_rows(aligned)), count))
    elif links.nnz:
        links = links / links.max()
    walk = row_shares(links + sparse.identity(n_cells, np.float32))
    return Landscape(matrix, means.astype(np.float32), spreads, axes, components, aligned, walk)


def _adaptive_weights(distances: sparse.csr_matrix) -> sparse.csr_matrix:
    """Weigh links on each cell's own scale, so that a rare type's links to other types count for little."""
    weights = distances.copy()
    if weights.nnz:
        squares = distances.data.reshape(distances.shape[0], -1) ** 2
        beyond = squares - squares[:, :1]
        weights.data = np.exp(-beyond / (2 * beyond[:, [squares.shape[1] // 3]] + 1e-6)).ravel()
    return weights
