"""SNMF as published."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.solvers import Counts, best_of, make_start

if TYPE_CHECKING:
    from cellfactor.kernels import Matrix
    from cellfactor.solvers import Factorization, Mixing, Stop

MIN_GENE_COUNTS = 10
_TRIAL_ITERATIONS = 200


def fit_published(
    matrix: Matrix, rank: int, mixing: Mixing | None, n_starts: int, rng: np.random.Generator, stop: Stop
) -> Factorization:
    """Go on from the best of several random starts. The scores are `Sᵀ H`, and the loadings are rescaled."""
    solver = Counts(matrix, mixing, alternate=True)
    runs = (solver.run(make_start(matrix, rank, "random", rng)) for _ in range(n_starts))
    run = best_of(runs, replace(stop, max_iter=min(stop.max_iter, _TRIAL_ITERATIONS))).advance(stop)
    result = run.result()
    scores = result.scores if mixing is None else matrix.device.to_host(mixing.spread(run.state.scores))
    scale = np.percentile(result.loadings, 75, axis=0).astype(np.float32)
    return replace(result, scores=scores * scale, loadings=result.loadings / scale)
