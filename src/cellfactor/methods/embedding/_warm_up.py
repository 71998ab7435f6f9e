"""A start for the Gamma-Poisson fit: Poisson noise on down-weighted genes is close to it, and costs a fraction."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import shares_of
from cellfactor.methods.embedding._consensus import consensus
from cellfactor.solvers import Counts, Factors, LeastSquares, Stop, make_start, nndsvd

if TYPE_CHECKING:
    from cellfactor.geometry import Floats
    from cellfactor.kernels import Matrix

_WARM_UP, _TRIAL = 25, 12
_SVD_STEPS = 8  # enough for the weak axes to settle, so that the seed matters little
_BLEND = 0.2


def warm_up(
    solver: Counts, scaled: Matrix, rank: int, n_starts: int, rng: np.random.Generator, stop: Stop
) -> tuple[Factors, Floats | None, int]:
    """Fit briefly from the SVD of the scaled logs, or from a consensus. Return its stabilities and iterations too."""
    counts, stability, n_iter = solver.matrix, None, 0
    if n_starts == 1:
        first = _start(counts, scaled, nndsvd(scaled, rank, rng, _SVD_STEPS), 8)
    else:
        starts = (make_start(scaled, rank, "random", rng) for _ in range(n_starts))
        runs = (solver.run(_start(counts, scaled, start, 15)) for start in starts)
        states = [run.advance(replace(stop, max_iter=_TRIAL, tol=0)).state for run in runs]
        (first, stability), n_iter = consensus(counts.device, states), _TRIAL * n_starts
    run = solver.run(first).advance(replace(stop, max_iter=_WARM_UP))
    return Factors(*run.state[:2]), stability, n_iter + run.n_iter


def _start(counts: Matrix, scaled: Matrix, start: Factors, n_iter: int) -> Factors:
    """Take shares from least squares on the scaled logs, where small programs stand out, and loadings from them."""
    scores, loadings, _ = LeastSquares(scaled).run(start).advance(Stop(n_iter, 0)).state
    shares = shares_of(scores * loadings.sum(axis=0))
    loadings = counts.tdot(shares * shares) + 1e-3
    return Factors(
        counts.row_sums()[:, None] * ((1 - _BLEND) * shares + _BLEND / shares.shape[1]), loadings / loadings.sum(axis=0)
    )
