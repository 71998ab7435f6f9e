"""The least-squares solver.

It minimises `Σ q[c] |x[c] - W h[c]|² + <P, W> + <R, H> + γ Tr(Hᵀ L H)` over non-negative scores `H` and loadings `W`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from cellfactor.kernels import Term
from cellfactor.solvers._loop import ACCELERATED_WINDOW, Factors, Run, State, accelerated, repeated
from cellfactor.solvers._updates import inner, multiply

if TYPE_CHECKING:
    from typing import Any

    from cellfactor.kernels import Array, Matrix
    from cellfactor.solvers._graph import Graph

Residual = Literal["plain", "gamma_poisson"]

_EPSILON = 1e-10
_SWEEPS = 5  # of coordinate descent for each pass over the matrix, which costs far more


@dataclass(frozen=True)
class LeastSquares:
    """A least-squares problem, and how to step towards its optimum."""

    matrix: Matrix
    multiplicative: bool = False
    """Take the papers' multiplicative updates in place of extrapolated coordinate descent."""
    loading_penalty: Array = None
    score_penalty: Array = None
    graph: Graph | None = None
    graph_weight: float = 0.0
    reweight: Residual | None = None
    """Weigh each row by the inverse length of this residual, anew in each iteration."""
    masked: bool = False
    """Leave the zeros out of the loss. Multiplicative updates only."""
    fixed_loadings: bool = False
    nuisance: Array = None
    """Directions `N` along which a residual counts for less: it is measured by `I - N Nᵀ`. Fixed loadings only."""
    _fixed: list[Array] = field(default_factory=list, init=False)

    def run(self, start: Factors) -> Run:
        """Set the solver going."""
        device = self.matrix.device
        if self.fixed_loadings:
            self._fixed[:] = self._products(start.loadings)  # so that no iteration reads the matrix
        if not self.multiplicative:
            extrapolate = partial(_extrapolate, device.xp)
            return Run(
                device, accelerated(device, lambda point: self._step(point)[:2], start, extrapolate), ACCELERATED_WINDOW
            )
        weights = self._row_weights(self._squared_residuals(start)) if self.reweight else None

        def step(point: Factors) -> tuple[State, Factors]:
            nonlocal weights
            state, following, weights = self._step(point, weights)
            return state, following

        return Run(device, repeated(step, start))

    def _step(self, point: Factors, weights: Array = None) -> tuple[State, Factors, Array]:
        scores, loadings = point
        matrix, xp = self.matrix, self.matrix.xp
        if not self.fixed_loadings:
            weighted = scores if weights is None else scores * weights
            fitted = matrix.sweep(Term.FITTED, scores, loadings, columns=True).columns if self.masked else None
            loadings = self._update(loadings, weighted.T @ scores, matrix.tdot(weighted), self.loading_penalty, fitted)

        gram, product = self._fixed or self._products(loadings)
        fitted = matrix.sweep(Term.FITTED, scores, loadings, rows=True).rows if self.masked else None
        target, ridge = product, None
        if self.graph is not None:
            # The length of a residual has half the slope of its weighted square, so the graph counts double there.
            strength = self.graph_weight if weights is None else 2 * self.graph_weight / weights
            target, ridge = product + strength * self.graph.adjacency.dot(scores), strength * self.graph.degrees
        scores = self._update(scores, gram, target, self.score_penalty, fitted, ridge)
        point = Factors(scores, loadings)

        if self.reweight:
            squares = self._squared_residuals(point, product)
            weights = self._row_weights(squares)
            loss = (xp.sqrt(squares) if self.reweight == "plain" else squares).sum()
        elif self.masked:
            loss = matrix.sweep(Term.FITTED, scores, loadings, losses=True).loss
        else:
            loss = self._total_squares + inner(scores @ gram - 2 * product, scores)
        for penalty, factor in [(self.score_penalty, scores), (self.loading_penalty, loadings)]:
            if penalty is not None:
                loss = loss + inner(penalty, factor)
        if self.graph is not None:
            loss = loss + self.graph_weight * self.graph.roughness(scores)
        return State(scores, loadings, loss), point, weights

    def _products(self, loadings: Array) -> tuple[Array, Array]:
        """Return `WᵀW` and `X W`, in the measure that `nuisance` sets."""
        duals = loadings if self.nuisance is None else loadings - self.nuisance @ (self.nuisance.T @ loadings)
        return loadings.T @ duals, self.matrix.dot(duals)

    def _update(
        self, factor: Array, gram: Array, target: Array, penalty: Array, fitted: Array, ridge: Array = None
    ) -> Array:
        device = self.matrix.device
        if not self.multiplicative:
            ridge = device.xp.zeros(len(factor), np.float32) if ridge is None else ridge[:, 0]
            return device.descend(factor, gram, target if penalty is None else target - penalty / 2, ridge, _SWEEPS)
        push = (factor @ gram if fitted is None else fitted) + _EPSILON
        if penalty is not None:
            push += penalty / 2
        if ridge is not None:
            push += ridge * factor
        return multiply(device.xp, factor, target, push)

    @cached_property
    def _row_squares(self) -> Array:
        return self.matrix.map_values(np.square).row_sums().astype(np.float64)

    @cached_property
    def _total_squares(self) -> Array:
        if self.nuisance is None:
            return self._row_squares.sum()
        along = self.matrix.dot(self.nuisance)
        return self._row_squares.sum() - inner(along, along)

    def _squared_residuals(self, point: Factors, product: Array = None) -> Array:
        scores, loadings = point
        if self.reweight == "gamma_poisson":
            function = partial(_gamma_poisson_residuals, self.matrix.xp, loadings)
            return self.matrix.reduce_tiles(function, scores)[0][0]
        product = self.matrix.dot(loadings) if product is None else product
        cross = ((scores @ (loadings.T @ loadings) - 2 * product) * scores).sum(axis=1, dtype=np.float64)
        return self.matrix.xp.maximum(self._row_squares + cross, 0)

    def _row_weights(self, squares: Array) -> Array:
        xp = self.matrix.xp
        # A row that is fitted exactly would otherwise take all the weight.
        weights = 1 / xp.sqrt(xp.maximum(squares, 1e-6 * squares.mean() + _EPSILON**2))
        return (weights / weights.mean()).astype(np.float32)[:, None]


def _gamma_poisson_residuals(xp: Any, loadings: Array, tile: Array, scores: Array) -> tuple[list[Array], list[Array]]:
    fitted = scores @ loadings.T + _EPSILON**2
    residual = tile - fitted + fitted * xp.log(fitted / (tile + _EPSILON))
    return [(residual * residual).sum(axis=1).astype(np.float64)], []


def _extrapolate(xp: Any, new: Array, old: Array, momentum: Array) -> Array:
    return xp.maximum(new + momentum * (new - old), 0)
