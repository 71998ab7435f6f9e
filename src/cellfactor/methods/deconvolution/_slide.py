"""The spots as the count model sees them: weighted genes, and a graph whose pull comes from the data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from cellfactor.geometry import SKETCH_SIZE, noise_share, random_rows, renumbered
from cellfactor.kernels import TINY, as_matrix
from cellfactor.solvers import Counts, Factors, Graph, truncated_svd

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats, Space
    from cellfactor.kernels import Array, Matrix
    from cellfactor.solvers import State, Stop

PULL = 0.1  # only a small share of a spot's counts tell types apart, so the prior needs few counts to match them
DAMPING = 0.3  # the power of its total by which a gene counts for less, as high genes vary far beyond Poisson noise
DEEP_ENOUGH = 150.0  # counts: signatures are not learned from spots with fewer, but from their neighbourhoods
_MOST_HOPS = 4
_AROUND = 0.8  # of a smoothed spot that comes from its neighbours


@dataclass(frozen=True)
class Slide:
    """The spots on the genes of a fit. Signatures are genes by types, on the host and on the scale of counts."""

    counts: Matrix
    totals: Floats
    """Each gene's."""
    weights: Floats
    """What each gene's counts weigh in the likelihood."""
    sections: NDArray[np.intp]
    graph: Graph | None = None
    tau: float = 1.0
    repeats: float = 1.0
    """How many times each count appears, since the neighbourhoods of a sketch may overlap."""

    @classmethod
    def of(cls, counts: Matrix, space: Space, tau: float | str, rank: int, rng: np.random.Generator) -> Slide:
        """Link the spots, and choose `tau` if it is `"auto"`."""
        graph = None if (links := space.connectivities()) is None else Graph.between_rows(links, counts.device)
        del links  # it is as large as the graph
        tau = choose_tau(counts, graph, rank, rng) if tau == "auto" else float(tau)
        totals = counts.device.to_host(counts.column_sums())
        return cls(counts, totals, np.ones_like(totals), space.sections, graph, tau)

    @cached_property
    def matrix(self) -> Matrix:
        """The counts times their weights."""
        return self.counts.scale_columns(self.weights).persist()

    @cached_property
    def depths(self) -> Array:
        """A column: the sums of the rows of `matrix`."""
        return self.matrix.row_sums()[:, None]

    def weighted(self, relevance: Floats | float = 1, damping: float = DAMPING) -> Slide:
        """Weigh the genes by their relevance, and against their totals."""
        weights = relevance * (1 + self.totals / (np.median(self.totals) + TINY)) ** -damping
        return replace(self, weights=(weights * self.totals.sum() / (weights @ self.totals)).astype(np.float32))

    def sketch(self, rng: np.random.Generator, *, smoothed: bool = False) -> Slide:
        """Pick the spots to learn signatures from. Shallow or `smoothed` ones take in their neighbours."""
        device, chosen = self.counts.device, random_rows(len(self.sections), SKETCH_SIZE, rng)
        depth = self.totals.sum() / len(chosen)
        if self.graph is None or self.tau == 1 or not (smoothed or depth < DEEP_ENOUGH):
            return self.rows(chosen)
        mixes, around = sparse.identity(len(chosen), np.float32, "csr")[chosen], self.graph.adjacency.to_scipy()
        for _ in range(_MOST_HOPS):
            mixes = normalize((1 - _AROUND) * mixes + _AROUND * normalize(mixes @ around, "l1"), "l1")
            if depth * mixes.shape[0] / (mixes.data**2).sum() >= DEEP_ENOUGH:
                break
        # The scale is that of a sum of counts, which the priors and tests of noise take it for.
        mixes, used = mixes * float(mixes.shape[0] / (mixes.data**2).sum()), mixes.getnnz(axis=0) > 0
        counts = as_matrix(mixes[:, used] @ self.counts.take_rows(used).to_scipy(), device).persist()
        totals = device.to_host(counts.column_sums())
        repeats = max(float(totals.sum() / self.totals.sum()), 1)
        return Slide(counts, totals, self.weights, renumbered(self.sections[chosen]), repeats=repeats)

    def rows(self, chosen: NDArray[np.bool_]) -> Slide:
        """Take some spots, with no graph."""
        counts = self.counts.take_rows(chosen).rejoined()
        totals = counts.device.to_host(counts.column_sums())
        return Slide(counts, totals, self.weights, renumbered(self.sections[chosen]))

    def solver(self, **options: Any) -> Counts:
        """Return the count model, with the neighbours' pull that `tau` stands for."""
        if self.graph is None or self.tau == 1:
            return Counts(self.matrix, **options)
        pull = PULL * float(self.depths.mean()) * (1 - self.tau) / self.tau
        return Counts(self.matrix, graph=self.graph, graph_weight=pull, **options)

    def start(self, signatures: Floats, shares: Array = None) -> Factors:
        """Share each spot's counts among the signatures: equally, or mostly as given for the first of them."""
        device, weighted = self.counts.device, signatures * self.weights[:, None]
        scores = self.depths * device.xp.full(weighted.shape[1], 1 / weighted.shape[1], np.float32)
        if shares is not None:
            scores *= 0.3
            scores[:, : shares.shape[1]] += 0.7 * self.depths * shares
        return Factors(scores, device.floats(weighted / (weighted.sum(axis=0) + TINY)))

    def signatures(self, state: State) -> Floats:
        """Take the weights out of a fit's loadings. Each is then what one count of its score stands for."""
        return self.counts.device.to_host(state.loadings) / self.weights[:, None]


def briefly(stop: Stop, n_iter: int) -> Stop:
    """Shorten a fit that only prepares another."""
    return replace(stop, max_iter=min(stop.max_iter, n_iter))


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
    rest = even.map_values(np.square).row_sums().sum(dtype=np.float64) - (scores * scores).sum(dtype=np.float64)
    noise = float(rest) / ((n_spots - rank) * (n_genes - rank))
    linked = graph.degrees > 0
    # The first axis is depth. A neighbour's score is put on this spot's depth, and the mean of several has noise too.
    around = graph.adjacency.dot(scores * by_row) / (graph.adjacency.dot(by_row * by_row) + TINY) * by_row
    spread = (((scores - around) * linked) ** 2).sum(axis=0)[1:] / linked.sum()
    variances = matrix.device.to_host((scores**2).mean(axis=0))[1:]
    noises = variances * noise_share(variances / max(noise, TINY), n_genes / n_spots)
    signal = 1 - noises * (1 + 1 / graph.n_neighbours) / (matrix.device.to_host(spread) + TINY)
    return round(float(np.clip(signal.mean(), 0.05, 1)), 2)
