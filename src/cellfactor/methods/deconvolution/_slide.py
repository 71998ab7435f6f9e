"""The spots as the count model sees them: weighted genes, and a graph whose pull comes from the data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor.kernels import TINY
from cellfactor.solvers import Counts, Factors, Graph, truncated_svd

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats, Space
    from cellfactor.kernels import Array, Matrix

_PULL = 0.05  # only a small share of a spot's counts tell types apart, so the prior needs few counts to match them


@dataclass(frozen=True)
class Slide:
    """The spots, with each gene's counts multiplied by its weight."""

    matrix: Matrix
    weights: Floats
    sections: NDArray[np.intp]
    graph: Graph | None
    tau: float

    @classmethod
    def of(
        cls, counts: Matrix, weights: Floats, space: Space, tau: float | str, rank: int, rng: np.random.Generator
    ) -> Slide:
        """Link the spots, and choose `tau` if it is `"auto"`."""
        graph = None if (links := space.connectivities()) is None else Graph.between_rows(links, counts.device)
        del links  # it is as large as the graph
        tau = choose_tau(counts, graph, rank, rng) if tau == "auto" else float(tau)
        return cls(counts.scale_columns(weights).persist(), weights, space.sections, graph, tau)

    def solver(self, **options: Any) -> Counts:
        """Return the count model, with the neighbours' pull that `tau` stands for."""
        if self.graph is None or self.tau == 1:
            return Counts(self.matrix, **options)
        depth = float(self.matrix.row_sums().mean())
        return Counts(self.matrix, graph=self.graph, graph_weight=_PULL * depth * (1 - self.tau) / self.tau, **options)

    def even_start(self, loadings: Floats) -> Factors:
        """Share each spot's counts equally among the factors, given loadings on the scale of counts."""
        weighted = loadings * self.weights[:, None]
        depths = self.matrix.row_sums()[:, None]
        equal = self.matrix.xp.full(loadings.shape[1], 1 / loadings.shape[1], np.float32)
        return Factors(depths * equal, self.matrix.device.floats(weighted / (weighted.sum(axis=0) + TINY)))


def gene_weights(totals: Floats) -> Floats:
    """Let the most expressed genes count for less: they vary from cell to cell far more than Poisson noise allows."""
    weights = (1 + totals / np.median(totals)) ** -0.3
    return (weights * totals.sum() / (weights @ totals)).astype(np.float32)


def standardized(matrix: Matrix) -> tuple[Matrix, Array, Array]:
    """Divide rows and columns by the roots of their sums, which evens out Poisson noise, and return those roots."""
    by_row, by_column = (matrix.xp.sqrt(sums + TINY) for sums in (matrix.row_sums(), matrix.column_sums()))
    return matrix.scale_rows(1 / by_row).scale_columns(1 / by_column).persist(), by_row[:, None], by_column[:, None]


def choose_tau(matrix: Matrix, graph: Graph | None, rank: int, rng: np.random.Generator) -> float:
    """Estimate the share of a spot's difference from its neighbours that is signal, along the main axes of the data.

    The other axes show how large noise is. That share is the weight which a spot's own estimate deserves.
    """
    n_spots, n_genes = matrix.shape
    rank = min(rank, min(n_spots, n_genes) // 2)
    if graph is None or rank < 2:
        return 1.0
    even, by_row, _ = standardized(matrix)
    scores = truncated_svd(even, rank, rng).scores
    xp = matrix.xp
    rest = even.map_values(xp.square).row_sums().sum(dtype=np.float64) - (scores * scores).sum(dtype=np.float64)
    noise = float(rest) / ((n_spots - rank) * (n_genes - rank))
    linked = graph.degrees > 0
    # The first axis is depth. A neighbour's score is put on this spot's depth, and the mean of several has noise too.
    around = graph.adjacency.dot(scores * by_row) / (graph.adjacency.dot(by_row * by_row) + TINY) * by_row
    spread = (((scores - around) * linked) ** 2).sum(axis=0)[1:] / linked.sum()
    n_neighbours = float((graph.degrees[:, 0] ** 2).sum() / graph.adjacency.map_values(xp.square).row_sums().sum())
    signal = 1 - noise * (1 + 1 / n_neighbours) / (matrix.device.to_host(spread) + TINY)
    return round(float(np.clip(signal.mean(), 0.05, 1)), 2)
