"""Finds types with no prior knowledge: fit too many factors, then merge those that look like parts of one type."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.kernels import TINY
from cellfactor.methods.deconvolution._slide import briefly, standardized
from cellfactor.solvers import Batches, Factors, LeastSquares, Stop, make_start, merge_types, truncated_svd, with_spares

if TYPE_CHECKING:
    from cellfactor.kernels import Matrix
    from cellfactor.methods.deconvolution._slide import Slide
    from cellfactor.solvers import Counts

_SPARE = 0.3
_BLEND = 0.3
_TRIAL = 30
_LEARNING = 50
_MOST_SPOTS = 30_000  # beyond which the signatures are learned on a sketch
PATTERNED = 0.25  # the correlation between neighbours from which an axis of the data has a spatial pattern
BURST = 5e-5  # of the matrix: an axis with no pattern that rests on less is a few genes in a few cells, and no type


def find_types(slide: Slide, rank: int, rng: np.random.Generator, stop: Stop) -> tuple[Counts, Factors, int]:
    """Return the solver, its start, and the iterations that finding it took."""
    is_large = len(slide.sections) > _MOST_SPOTS
    if not (is_large or _has_bursts(slide, rank, rng)):
        return _merged_start(slide, rank, rng, stop)
    # Bursts of a few genes in single cells would take factors from the types. Neighbours do not share those.
    sketch = slide.sketch(rng, smoothed=not is_large)
    solver, start, n_iter = _merged_start(sketch, rank, rng, stop)
    run = solver.run(start).advance(briefly(stop, _LEARNING))
    solver = slide.solver(batches=_batches(slide), n_fixed=rank)
    return solver, slide.start(sketch.signatures(run.state)), n_iter + run.n_iter


def _has_bursts(slide: Slide, rank: int, rng: np.random.Generator) -> bool:
    """Say whether the tissue has a pattern, and yet one of its main axes is a burst."""
    if slide.graph is None or slide.tau == 1 or not 1 < rank < min(slide.matrix.shape) // 2:
        return False
    axes = truncated_svd(standardized(slide.matrix)[0], rank + 1, rng)
    scores, loadings = axes.scores[:, 1:], axes.loadings[:, 1:]  # the first is depth
    scores = scores - scores.mean(axis=0)
    moran = (scores * slide.graph.adjacency.dot(scores)).sum(axis=0) / ((scores * scores).sum(axis=0) + TINY)
    spots, genes = ((side**2).mean(axis=0) ** 2 / ((side**4).mean(axis=0) + TINY) for side in (scores, loadings))
    return bool(moran.max() > PATTERNED and ((moran < PATTERNED) & (spots * genes < BURST)).any())


def _batches(slide: Slide) -> Batches | None:
    return Batches(slide.matrix, slide.sections) if slide.sections.any() else None


def _merged_start(slide: Slide, rank: int, rng: np.random.Generator, stop: Stop) -> tuple[Counts, Factors, int]:
    matrix, batches = slide.matrix, _batches(slide)
    solver = slide.solver(batches=batches)
    wider = with_spares(rank, math.ceil(_SPARE * rank), min(matrix.shape) * 4 // 5)
    start = _start(matrix if batches is None else batches.levelled(matrix).persist(), wider, rng)
    run = solver.run(start).advance(briefly(stop, _TRIAL))
    return solver, merge_types(matrix.device, run.state[:2], rank), run.n_iter


def _start(matrix: Matrix, rank: int, rng: np.random.Generator) -> Factors:
    """Take a brief least-squares fit where noise is even, so that quiet genes count, and blend in the mean."""
    even, by_row, by_column = standardized(matrix)
    scores, loadings, _ = LeastSquares(even).run(make_start(even, rank, "nndsvd", rng)).advance(Stop(10, 0)).state
    loadings = loadings * by_column
    sizes = loadings.sum(axis=0) + TINY
    mean = by_column**2 / (by_column**2).sum()
    return Factors(
        (1 - _BLEND) * scores * by_row * sizes + _BLEND * by_row**2 / rank,
        (1 - _BLEND) * loadings / sizes + _BLEND * mean,
    )
