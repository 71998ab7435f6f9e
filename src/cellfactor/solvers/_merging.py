"""A start that avoids poor local minima: fit a few factors too many, briefly, then merge the closest."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cellfactor.kernels import MAX_FACTORS, TINY
from cellfactor.solvers._counts import Counts
from cellfactor.solvers._dispersion import chi_squares
from cellfactor.solvers._least_squares import LeastSquares
from cellfactor.solvers._loop import Factors, Stop
from cellfactor.solvers._starts import nndsvd, nndsvda

if TYPE_CHECKING:
    from cellfactor.kernels import Array, Device, Matrix


def merged_squares(matrix: Matrix, rank: int, rng: np.random.Generator) -> Factors:
    """Start a least-squares fit."""
    start = nndsvd(matrix, _with_spares(matrix, rank, 8), rng)
    return merge_factors(matrix.device, LeastSquares(matrix).run(start).advance(Stop(15, 0)).state[:2], rank)


def merged_counts(matrix: Matrix, rank: int, rng: np.random.Generator) -> Factors:
    """Start a Poisson fit."""
    state = Counts(matrix).run(nndsvda(matrix, _with_spares(matrix, rank, 2), rng)).advance(Stop(25, 0)).state
    return merge_counts(matrix, Factors(*state[:2]), rank)


def merge_counts(matrix: Matrix, point: Factors, rank: int) -> Factors:
    """Merge the factors of a count fit, comparing them on the scale where Poisson noise is even."""
    by_row, by_column = (matrix.xp.sqrt(sums[:, None] + TINY) for sums in (matrix.row_sums(), matrix.column_sums()))
    scores, loadings = merge_factors(matrix.device, (point.scores / by_row, point.loadings / by_column), rank)
    return Factors(scores * by_row, loadings * by_column)


def merged_dispersed(matrix: Matrix, rank: int, rng: np.random.Generator) -> Factors:
    """Start a Gamma-Poisson fit. The most dispersed columns count for less, or each would take a factor for itself."""
    weights = (1 / matrix.xp.maximum(chi_squares(matrix)[0], 1)).astype(np.float32)
    scores, loadings = merged_counts(matrix.scale_columns(weights).persist(), rank, rng)
    return Factors(scores, loadings / weights[:, None])


def _with_spares(matrix: Matrix, rank: int, fewest: int) -> int:
    return min(rank + max(fewest, rank // 4), *matrix.shape, MAX_FACTORS)


def merge_factors(device: Device, factors: tuple[Array, Array], rank: int) -> Factors:
    """Replace pairs of factors by their best single one until `rank` are left, working on Gram matrices alone."""
    grams = [device.to_host(side.T @ side).astype(np.float64) for side in factors]
    mixes = [np.eye(len(gram)) for gram in grams]
    while mixes[0].shape[1] > rank:
        left, right = (mix.T @ gram @ mix for mix, gram in zip(mixes, grams, strict=True))
        sizes = np.diag(left) * np.diag(right)
        # The sum of two factors has two squared singular values. Merging them loses the smaller.
        trace = sizes[:, None] + sizes + 2 * left * right
        determinant = np.prod([np.outer(np.diag(g), np.diag(g)) - g**2 for g in (left, right)], axis=0)
        cost = trace - np.sqrt(np.maximum(trace**2 - 4 * determinant, 0))
        np.fill_diagonal(cost, np.inf)
        pair = list(np.unravel_index(cost.argmin(), cost.shape))
        left, right, weights = left[np.ix_(pair, pair)], right[np.ix_(pair, pair)], np.ones(2)
        for _ in range(10):
            weights = left @ right @ weights
            weights /= np.sqrt(weights @ right @ weights) + TINY
        for side, combination in enumerate([right @ weights, weights]):
            mixes[side] = np.column_stack([np.delete(mixes[side], pair, axis=1), mixes[side][:, pair] @ combination])
    return Factors(*(side @ device.floats(mix) for side, mix in zip(factors, mixes, strict=True)))
