"""SNMF as published."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.input._selection import top_genes
from cellfactor.solvers import Counts, best_of, make_start
from cellfactor.tl._snmf.model import Deconvolution

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.input._expression import Expression
    from cellfactor.kernels import Matrix
    from cellfactor.solvers import Mixing, Stop

_MIN_GENE_COUNTS = 10
_TRIAL_ITERATIONS = 200


def counted_genes(spots: Expression, mask: NDArray[np.bool_] | None) -> NDArray[np.intp]:
    """Pick every gene with more than ten counts."""
    totals = spots.counts.device.to_host(spots.counts.column_sums())
    return top_genes(np.where(totals > _MIN_GENE_COUNTS, 0.0, -np.inf), spots.genes, len(totals), mask)


def fit_published(
    matrix: Matrix, rank: int, mixing: Mixing | None, n_starts: int, rng: np.random.Generator, stop: Stop
) -> Deconvolution:
    """Go on from the best of several random starts. The scores are `Sᵀ H`, and the loadings are rescaled."""
    solver = Counts(matrix, mixing, alternate=True)
    runs = (solver.run(make_start(matrix, rank, "random", rng)) for _ in range(n_starts))
    run = best_of(runs, replace(stop, max_iter=min(stop.max_iter, _TRIAL_ITERATIONS))).advance(stop)
    result = run.result()
    scores = result.scores if mixing is None else matrix.device.to_host(mixing.spread(run.state.scores))
    scale = np.percentile(result.loadings, 75, axis=0).astype(np.float32)
    model = {"loadings": result.loadings / scale, "weights": np.ones(matrix.n_columns, np.float32)}
    return Deconvolution(replace(result, scores=scores * scale), model)
