"""Estimates each gene's dispersion around a fit."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.kernels import TINY
from cellfactor.solvers._loop import Factors

if TYPE_CHECKING:
    from cellfactor.kernels import Array, Matrix
    from cellfactor.solvers._counts import Counts
    from cellfactor.solvers._loop import Stop

_RANGE = 1e-3, 20.0
_PRIOR_INFORMATION = 8.0  # that of a prior with a standard deviation of one half


def with_dispersion(solver: Counts, point: Factors) -> Counts:
    """Return the solver with Gamma-Poisson noise, each gene's dispersion being shrunk towards the common one.

    The estimate is by weighted moments: the weights are those of maximum likelihood at the previous estimate.
    """
    xp = solver.matrix.xp
    effects = None if solver.batches is None else solver.batches.effects(point)[0]
    groups = None if solver.batches is None else solver.batches.groups
    dispersion = xp.full(solver.matrix.n_columns, 0.1, np.float32) if solver.dispersion is None else solver.dispersion
    function = partial(_moments, point.loadings, dispersion, effects)
    excess, information = solver.matrix.reduce_tiles(function, point.scores, groups)[1]
    common = xp.maximum(excess.sum() / (information.sum() + TINY), 0)
    dispersion = (excess + _PRIOR_INFORMATION * common) / (information + _PRIOR_INFORMATION)
    return replace(solver, dispersion=xp.clip(dispersion, *_RANGE))


def chi_squares(matrix: Matrix) -> tuple[Array, Array]:
    """Return each column's mean chi-square against one shared profile, about one for Poisson noise, and its total."""
    depths, totals = matrix.row_sums(), matrix.column_sums().astype(np.float64)
    squares = matrix.map_values(np.square).tdot(1 / (depths[:, None] + TINY))[:, 0]
    return (squares * totals.sum() / (totals + TINY) - totals) / len(depths), totals


def fit_dispersion(solver: Counts, start: Factors, n_rounds: int, stop: Stop) -> tuple[Counts, Factors]:
    """Take turns at estimating the dispersion and fitting briefly under it. Return the solver and where it got to."""
    solver = with_dispersion(solver, start)
    for _ in range(n_rounds):
        start = Factors(*solver.run(start).advance(stop).state[:2])
        solver = with_dispersion(solver, start)
    return solver, start


def _moments(
    loadings: Array, dispersion: Array, effects: Array, tile: Array, scores: Array, groups: Array
) -> tuple[list[Array], list[Array]]:
    fitted = scores @ loadings.T
    if effects is not None:
        fitted *= effects.take(groups, axis=0)
    weights = 1 / (1 + dispersion * fitted)
    residuals, fitted = (tile - fitted) * weights, fitted * weights
    return [], [(residuals * residuals - tile * weights * weights).sum(axis=0), (fitted * fitted).sum(axis=0)]
