"""Finds types with no prior knowledge: fit too many factors, then merge those that look like parts of one type."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.kernels import TINY
from cellfactor.methods.deconvolution._slide import standardized
from cellfactor.solvers import Batches, Factors, LeastSquares, Stop, make_start, merge_types, with_spares

if TYPE_CHECKING:
    from cellfactor.kernels import Matrix
    from cellfactor.methods.deconvolution._slide import Slide
    from cellfactor.solvers import Counts

_SPARE = 0.3
_BLEND = 0.3
_TRIAL = 30


def find_types(slide: Slide, rank: int, rng: np.random.Generator, stop: Stop) -> tuple[Counts, Factors, int]:
    """Return the solver, its start, and the iterations that finding it took."""
    matrix, device = slide.matrix, slide.matrix.device
    batches = Batches(matrix, slide.sections) if slide.sections.any() else None
    solver = slide.solver(batches=batches)
    wider = with_spares(rank, math.ceil(_SPARE * rank), min(matrix.shape) * 4 // 5)
    start = _start(matrix if batches is None else batches.levelled(matrix).persist(), wider, rng)
    run = solver.run(start).advance(replace(stop, max_iter=min(stop.max_iter, _TRIAL)))
    return solver, merge_types(device, run.state[:2], rank), run.n_iter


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
