"""Fits spots to known signatures, learning each gene's platform effect and any free factors."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.kernels import TINY
from cellfactor.solvers import Batches, Factors

if TYPE_CHECKING:
    from cellfactor.geometry import Floats
    from cellfactor.methods.deconvolution._slide import Slide
    from cellfactor.solvers import Counts, Stop

_ROUNDS = 2
_BRIEF = 8
_MODEL_ERROR = 0.15  # how far a gene's log total misses even on the same platform
_RELIABLE_COUNTS = 50
_CLOSE = 0.65  # a spread of log gene effects: about 0.1 on one platform, and 1 across studies
_MOST_STEPS = 15
_SPOTS_A_TYPE = 10
_FREE_PENALTY = 0.1  # nats that a count must gain before a free factor takes it from the named types


def match_signatures(
    slide: Slide, signatures: Floats, penalties: Floats, n_free: int, stop: Stop
) -> tuple[Counts, Factors, int]:
    """Return the solver, its start, and the iterations that finding it took."""
    matrix, device, n_named = slide.matrix, slide.matrix.device, signatures.shape[1]
    point, batches = slide.even_start(signatures), Batches(matrix, slide.sections)
    solver, n_iter = (
        slide.solver(n_fixed=n_named, score_penalty=device.floats(penalties) if penalties.any() else None),
        0,
    )
    brief = replace(stop, max_iter=min(stop.max_iter, _BRIEF))
    for turn in range(_ROUNDS + 2 * bool(n_free)):
        if turn == _ROUNDS:
            point = _with_free_factors(slide, point, batches, n_free)
            solver = replace(solver, score_penalty=device.floats(np.append(penalties, np.full(n_free, _FREE_PENALTY))))
            brief = replace(stop, max_iter=min(stop.max_iter, 4 * _BRIEF))
        run = solver.run(point).advance(brief)
        point, n_iter = Factors(*run.state[:2]), n_iter + run.n_iter
        observed, amounts, loadings = map(
            device.to_host, (batches.observed, batches.sums(point.scores), point.loadings)
        )
        effects = [_platform_effects(own, loadings * amount) for own, amount in zip(observed, amounts, strict=True)]
        batches.fixed = device.floats(np.array(effects))
        solver = replace(solver, batches=batches)
    return solver, point, n_iter


def adapt_signatures(solver: Counts, point: Factors, stop: Stop) -> Factors:
    """Move a reference's signatures towards the spots, the further the more foreign its gene effects show it to be.

    Another study or species differs type by type, which no gene effect can mend. A close reference is left alone.
    """
    assert solver.batches is not None
    spread = float(solver.matrix.xp.log(solver.batches.fixed).std())
    n_steps = min(int(_MOST_STEPS * (spread - _CLOSE) / (1 - _CLOSE)), _MOST_STEPS)
    if n_steps < 1 or solver.matrix.shape[0] < _SPOTS_A_TYPE * point.loadings.shape[1]:
        return point
    for fit, count in [(solver, _BRIEF), (replace(solver, n_fixed=0), n_steps)]:
        point = Factors(*fit.run(point).advance(replace(stop, max_iter=count, tol=0)).state[:2])
    return point


def _platform_effects(observed: Floats, expected: Floats) -> Floats:
    """Estimate each gene's effect from its total in a section, and that expected of each type (genes by types)."""
    totals = expected.sum(axis=1)
    weights = observed / (observed + _RELIABLE_COUNTS) + TINY
    logs = np.log((observed + 1) / (totals + 1))
    logs -= np.average(logs, weights=weights)
    # What all of a type's genes share is the type's amount, which the scores must carry; it is no platform effect.
    shares = expected / (totals[:, None] + TINY)
    gram = (shares.T * weights) @ shares + np.eye(shares.shape[1])
    logs -= shares @ np.linalg.solve(gram, shares.T @ (weights * logs))
    return np.exp(logs * max(0, 1 - _MODEL_ERROR**2 / (np.average(logs**2, weights=weights) + TINY)))


def _with_free_factors(slide: Slide, point: Factors, batches: Batches, n_free: int) -> Factors:
    """Start each free factor from one of the spots that the named types fit worst, each unlike those before."""
    matrix, device, xp = slide.matrix, slide.matrix.device, slide.matrix.xp
    depths = matrix.row_sums()[:, None]
    mean = matrix.column_sums()[:, None] / depths.sum()
    loadings = point.loadings
    levelled = matrix.scale_groups(batches.groups, 1 / batches.fixed).persist()
    even = levelled.scale_columns(1 / xp.sqrt(mean[:, 0] + TINY))
    squares = even.map_values(xp.square).row_sums()
    for _ in range(n_free):
        basis = np.linalg.qr(device.to_host(loadings / xp.sqrt(mean + TINY)))[0]
        misfit = device.to_host((squares - (even.dot(device.floats(basis)) ** 2).sum(axis=1)) / (depths[:, 0] + 1))
        worst = device.floats(misfit >= np.quantile(misfit, 0.98))[:, None]
        profile = matrix.tdot(worst) + mean
        loadings = xp.concatenate([loadings, profile / profile.sum()], axis=1)
    blend = xp.full(loadings.shape[1], 1 / loadings.shape[1], np.float32)
    return Factors(depths * blend, loadings)
