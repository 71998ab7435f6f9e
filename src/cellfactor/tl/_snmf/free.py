"""Finds types with no prior knowledge: fit too many factors, then merge those that look like parts of one type."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.kernels import MAX_FACTORS, TINY
from cellfactor.solvers import Batches, Factors, LeastSquares, Stop, make_start
from cellfactor.tl._snmf.model import evened

if TYPE_CHECKING:
    from cellfactor.input._landscape import Floats
    from cellfactor.kernels import Matrix
    from cellfactor.solvers import Counts
    from cellfactor.tl._snmf.model import Slide

_SPARE = 0.3
_BLEND = 0.3
_TRIAL = 30


def find_types(slide: Slide, rank: int, rng: np.random.Generator, stop: Stop) -> tuple[Counts, Factors, int]:
    """Return the solver, its start, and the iterations that finding it took."""
    matrix, device = slide.matrix, slide.matrix.device
    batches = Batches(matrix, slide.sections) if slide.sections.any() else None
    solver = slide.solver(batches=batches)
    wider = min(rank + math.ceil(_SPARE * rank), max(rank, min(matrix.shape) * 4 // 5), MAX_FACTORS)
    start = _start(matrix if batches is None else batches.levelled(matrix).persist(), wider, rng)
    run = solver.run(start).advance(replace(stop, max_iter=min(stop.max_iter, _TRIAL)))
    scores, loadings = map(device.to_host, run.state[:2])
    return solver, Factors(*map(device.floats, _merge(scores, loadings, rank))), run.n_iter


def _start(matrix: Matrix, rank: int, rng: np.random.Generator) -> Factors:
    """Take a brief least-squares fit where noise is even, so that quiet genes count, and blend in the mean."""
    even, by_row, by_column = evened(matrix)
    scores, loadings, _ = LeastSquares(even).run(make_start(even, rank, "nndsvd", rng)).advance(Stop(10, 0)).state
    loadings = loadings * by_column
    sizes = loadings.sum(axis=0) + TINY
    mean = by_column**2 / (by_column**2).sum()
    return Factors(
        (1 - _BLEND) * scores * by_row * sizes + _BLEND * by_row**2 / rank,
        (1 - _BLEND) * loadings / sizes + _BLEND * mean,
    )


def _merge(scores: Floats, loadings: Floats, rank: int) -> tuple[Floats, Floats]:
    """Merge pairs with like genes that occur in the same spots. The factors come back largest first.

    Size counts for less than it does in the likelihood, which would rather split a large type than keep a small one.
    """
    counts = loadings * scores.sum(axis=0)
    while scores.shape[1] > rank:
        shares, roots = scores / scores.sum(axis=1, keepdims=True), np.sqrt(counts / counts.sum(axis=0))
        sizes, centred = shares.mean(axis=0), np.sqrt(shares) - np.sqrt(shares).mean(axis=0)
        covariance = centred.T @ centred
        lengths = np.sqrt(np.diag(covariance)) + TINY**0.5
        cost = (1 - roots.T @ roots) * (1 - covariance / np.outer(lengths, lengths)) ** 2
        cost *= (np.outer(sizes, sizes) / (sizes[:, None] + sizes)) ** 0.75
        np.fill_diagonal(cost, np.inf)
        kept, gone = np.unravel_index(cost.argmin(), cost.shape)
        merging = np.eye(len(cost), dtype=np.float32)
        merging[gone, kept] = 1
        merging = np.delete(merging, gone, axis=1)
        scores, counts = scores @ merging, counts @ merging
    order = np.argsort(-counts.sum(axis=0))
    return scores[:, order], (counts / counts.sum(axis=0))[:, order]
