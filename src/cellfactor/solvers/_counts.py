"""The count solver.

It fits `X ~ Poisson(Sᵀ H Wᵀ)` over non-negative scores `H` and loadings `W`, where `S` mixes rows. The loss is the
generalised Kullback-Leibler divergence: half the deviance.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor.kernels import TINY, Term
from cellfactor.solvers._loop import ACCELERATED_WINDOW, Factors, Run, State, accelerated, repeated
from cellfactor.solvers._updates import FLOOR, multiply

if TYPE_CHECKING:
    from cellfactor.kernels import Array, Matrix
    from cellfactor.solvers._graph import Mixing


@dataclass(frozen=True)
class Counts:
    """A count model, and how to step towards its optimum."""

    matrix: Matrix
    mixing: Mixing | None = None
    alternate: bool = False
    """Take the paper's two passes an iteration, in place of one extrapolated pass that moves both factors."""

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
        mixed = scores if self.mixing is None else self.mixing.spread(scores)
        ratio = self.matrix.sweep(Term.RATIO, mixed, loadings, rows=not self.alternate, columns=True, losses=True)
        exposure = mixed.sum(axis=0, dtype=np.float64)
        loss = ratio.loss + (exposure * loadings.sum(axis=0, dtype=np.float64)).sum() - self._total
        state = State(scores, loadings, loss)

        loadings = multiply(xp, loadings, ratio.columns, exposure.astype(np.float32) + TINY)
        pull = self.matrix.sweep(Term.RATIO, mixed, loadings, rows=True).rows if self.alternate else ratio.rows
        push = loadings.sum(axis=0)
        if self.mixing is not None:
            pull, push = self.mixing.collect(pull), self.mixing.row_sums * push
        return state, Factors(multiply(xp, scores, pull, push), loadings)

    @cached_property
    def _total(self) -> Array:
        return self.matrix.row_sums().sum(dtype=np.float64)


def _extrapolate(xp: Any, new: Array, old: Array, momentum: Array) -> Array:
    return xp.maximum(new * (new / old) ** momentum, FLOOR)
