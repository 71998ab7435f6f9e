"""The count solver.

It fits counts with the mean `B ⊙ (Sᵀ H Wᵀ)` over non-negative scores `H` and loadings `W`, where `S` mixes rows and `B`
holds each gene's effect in each row's batch. The noise is Poisson or Gamma-Poisson, and the loss is half the deviance.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor.kernels import TINY, Term
from cellfactor.solvers._loop import ACCELERATED_WINDOW, Factors, Run, State, accelerated, repeated
from cellfactor.solvers._updates import FLOOR, column_sums, inner, multiply

if TYPE_CHECKING:
    from cellfactor.kernels import Array, Device, Matrix
    from cellfactor.solvers._batches import Batches
    from cellfactor.solvers._graph import Graph, Mixing


@dataclass(frozen=True)
class Counts:
    """A count model, and how to step towards its optimum. Each column of the loadings is kept at a sum of one."""

    matrix: Matrix
    mixing: Mixing | None = None
    alternate: bool = False
    """Take the paper's two passes an iteration, in place of one extrapolated pass that moves both factors."""
    dispersion: Array = None
    """Each gene's `α` in the variance `m + α m²`. Without it, the noise is Poisson."""
    batches: Batches | None = None
    graph: Graph | None = None
    targets: Array = None
    """In place of a graph: the roots of the shares that each row is pulled towards."""
    graph_weight: float = 0.0
    """The prior on the squared Hellinger distance between linked rows' shares, in counts for each unit of weight."""
    score_penalty: Array = None
    """The penalty for a count on each factor, in nats."""
    score_prior: Array = None
    """The counts that each row has of each factor before its own are seen."""
    loading_prior: Array = None
    """Genes by factors: the counts that each factor has before the matrix is seen."""
    n_fixed: int = 0
    """The leading factors whose loadings stay as they start."""
    depths: Array = None
    """The counts that a row's scores are shares of, if not its sum."""

    def run(self, start: Factors) -> Run:
        """Set the solver going."""
        device = self.matrix.device
        start = Factors(*(device.xp.maximum(side, FLOOR) for side in start))
        if self.alternate:
            states, window = repeated(self._step, start), 1
        else:
            states, window = (
                accelerated(device, self._step, start, partial(_extrapolate, device.xp)),
                ACCELERATED_WINDOW,
            )
        # A pass scores the point that it starts from, so the first state is the start itself.
        return Run(device, islice(states, 1, None), window)

    def _step(self, point: Factors) -> tuple[State, Factors]:
        scores, loadings = point
        xp = self.matrix.xp
        learning = self.n_fixed < loadings.shape[1]
        mixed = scores if self.mixing is None else self.mixing.spread(scores)
        ratio = self.matrix.sweep(Term.RATIO, mixed, loadings, rows=not self.alternate, columns=learning, losses=True)
        effects, loss = (None, 0.0) if self.batches is None else self.batches.effects(Factors(mixed, loadings))
        row_push, gene_push, rest = self._all_entries(Factors(mixed, loadings), effects, learning)
        loss = loss + ratio.loss + rest

        pull = ratio.rows
        if learning:
            gene_pull = ratio.columns
            if (prior := self.loading_prior) is not None:
                sizes = column_sums(xp, prior)
                gene_pull, gene_push = gene_pull + prior / loadings, gene_push + sizes
                loss = loss + inner(prior, xp.log(prior / (sizes * loadings)) - 1) + inner(sizes, loadings)
            moved = multiply(xp, loadings, gene_pull, gene_push + TINY)
            if self.n_fixed:
                moved[:, : self.n_fixed] = loadings[:, : self.n_fixed]
            if not self.alternate:
                moved /= column_sums(xp, moved)
            loadings = moved
        if self.alternate:
            pull = self.matrix.sweep(Term.RATIO, mixed, loadings, rows=True).rows
        if row_push is None:
            row_push = column_sums(xp, loadings) if self.batches is None else self.batches.by_row(effects @ loadings)
        if self.mixing is not None:
            pull, row_push = self.mixing.collect(pull), self.mixing.row_sums * row_push

        counts = scores * pull
        if self.score_prior is not None:
            counts, loss = counts + self.score_prior, loss - inner(self.score_prior, xp.log(scores / self._depths))
        if self.score_penalty is not None:
            row_push, loss = row_push + self.score_penalty, loss + inner(self.score_penalty, scores)
        if self.graph is not None or self.targets is not None:
            # Bounding the prior at this point turns it into counts lent by the neighbours.
            roots = xp.sqrt(scores / self._depths)
            if self.graph is None:
                lent, own, distance = roots * self.targets, 1 / self._depths, (roots - self.targets) ** 2
            else:
                lent, own = roots * self.graph.adjacency.dot(roots), self.graph.degrees / self._depths
                distance = own * scores - lent
            loss = loss + self.graph_weight * distance.sum(dtype=np.float64)
            counts, row_push = counts + self.graph_weight * lent, row_push + self.graph_weight * own
        return State(*point, loss), Factors(xp.maximum(counts / (row_push + TINY), FLOOR), loadings)

    def _all_entries(self, point: Factors, effects: Array, learning: bool) -> tuple[Array, Array, Array]:
        """Take the terms to which the zeros add too: what holds back the scores and the loadings, and their loss."""
        xp = self.matrix.xp
        if self.dispersion is not None:
            function = partial(
                _gamma_poisson_tile, self.matrix.device, point.loadings, 1 / self.dispersion, effects, learning
            )
            groups = None if self.batches is None else self.batches.groups
            (by_row,), (by_gene, loss) = self.matrix.reduce_tiles(function, point.scores, groups)
            return by_row / column_sums(xp, point.loadings) if learning else by_row, by_gene, -loss
        if self.batches is not None:
            by_gene = effects.T @ self.batches.sums(point.scores)
            return None, by_gene, inner(by_gene, point.loadings) - self._total
        by_factor, sizes = (column_sums(xp, side, np.float64) for side in point)
        return None, by_factor.astype(np.float32), by_factor @ sizes - self._total

    @cached_property
    def _depths(self) -> Array:
        return (self._row_sums if self.depths is None else self.depths)[:, None] + 1e-6

    @cached_property
    def _total(self) -> Array:
        return self._row_sums.sum(dtype=np.float64)

    @cached_property
    def _row_sums(self) -> Array:
        return self.matrix.row_sums()


def _gamma_poisson_tile(
    device: Device,
    loadings: Array,
    shapes: Array,
    effects: Array,
    learning: bool,
    tile: Array,
    scores: Array,
    groups: Array,
) -> tuple[list[Array], list[Array]]:
    weights = scores @ loadings.T
    if effects is not None:
        effects = effects.take(groups, axis=0)
        weights *= effects
    loss = device.damp(tile, weights, shapes)
    if effects is not None:
        weights *= effects
    return [weights @ loadings], [weights.T @ scores if learning else None, loss]


def _extrapolate(xp: Any, new: Array, old: Array, momentum: Array) -> Array:
    # NumPy vectorises these two on every CPU, and a power on few.
    return xp.maximum(new * xp.exp(xp.log(new / old) * momentum), FLOOR)
