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
    from collections.abc import Callable, Sequence

    from numpy.typing import NDArray

    from cellfactor.kernels import Array, Device, Matrix

    Mixes = Sequence[NDArray[np.float64]]
    """For the scores and for the loadings: the first factors by the merged ones."""


def merged_squares(matrix: Matrix, rank: int, rng: np.random.Generator) -> Factors:
    """Start a least-squares fit."""
    start = nndsvd(matrix, with_spares(rank, max(8, rank // 4), min(matrix.shape)), rng)
    return _merge_squares(matrix.device, LeastSquares(matrix).run(start).advance(Stop(15, 0)).state[:2], rank)


def merged_counts(matrix: Matrix, rank: int, rng: np.random.Generator) -> Factors:
    """Start a Poisson fit."""
    state = (
        Counts(matrix)
        .run(nndsvda(matrix, with_spares(rank, max(2, rank // 4), min(matrix.shape)), rng))
        .advance(Stop(25, 0))
        .state
    )
    return merge_counts(matrix, Factors(*state[:2]), rank)


def merge_counts(matrix: Matrix, point: Factors, rank: int) -> Factors:
    """Merge the factors of a count fit, comparing them on the scale where Poisson noise is even."""
    by_row, by_column = (matrix.xp.sqrt(sums[:, None] + TINY) for sums in (matrix.row_sums(), matrix.column_sums()))
    scores, loadings = _merge_squares(matrix.device, (point.scores / by_row, point.loadings / by_column), rank)
    return Factors(scores * by_row, loadings * by_column)


def merged_dispersed(matrix: Matrix, rank: int, rng: np.random.Generator) -> Factors:
    """Start a Gamma-Poisson fit. The most dispersed columns count for less, or each would take a factor for itself."""
    weights = (1 / matrix.xp.maximum(chi_squares(matrix)[0], 1)).astype(np.float32)
    scores, loadings = merged_counts(matrix.scale_columns(weights).persist(), rank, rng)
    return Factors(scores, loadings / weights[:, None])


def with_spares(rank: int, n_spare: int, most: int) -> int:
    """Count the factors to fit before merging."""
    return max(rank, min(rank + n_spare, most, MAX_FACTORS))


def merge_types(device: Device, factors: tuple[Array, Array], rank: int) -> Factors:
    """Add up pairs of count factors with like genes that occur in the same rows. They come back largest first.

    Size counts for less than it does in the likelihood, which would rather split a large type than keep a small one.
    """
    scores, loadings = map(device.to_host, factors)
    shares, counts = scores / scores.sum(axis=1, keepdims=True), loadings * scores.sum(axis=0)

    def costs(mixes: Mixes) -> NDArray[np.float64]:
        own, genes = shares @ mixes[0].astype(np.float32), counts @ mixes[1]
        sizes, roots = own.mean(axis=0), np.sqrt(genes / genes.sum(axis=0))
        centred = np.sqrt(own) - np.sqrt(own).mean(axis=0)
        covariance = centred.T @ centred
        lengths = np.sqrt(np.diag(covariance)) + TINY**0.5
        unlike = (1 - roots.T @ roots) * (1 - covariance / np.outer(lengths, lengths)) ** 2
        return unlike * (np.outer(sizes, sizes) / (sizes[:, None] + sizes)) ** 0.75

    mix = _merge(scores.shape[1], rank, costs, lambda _: np.ones((2, 2)))[0].astype(np.float32)
    mix = mix[:, np.argsort(-counts.sum(axis=0) @ mix)]
    return Factors(device.floats(scores @ mix), device.floats(counts @ mix / (counts @ mix).sum(axis=0)))


def _merge_squares(device: Device, factors: tuple[Array, Array], rank: int) -> Factors:
    """Replace pairs of factors by the single one that is best in least squares, working on Gram matrices alone."""
    grams = [device.to_host(side.T @ side).astype(np.float64) for side in factors]

    def merged_grams(mixes: Mixes) -> Mixes:
        return [mix.T @ gram @ mix for mix, gram in zip(mixes, grams, strict=True)]

    def costs(mixes: Mixes) -> NDArray[np.float64]:
        left, right = merged_grams(mixes)
        sizes = np.diag(left) * np.diag(right)
        # The sum of two factors has two squared singular values. Merging them loses the smaller.
        trace = sizes[:, None] + sizes + 2 * left * right
        determinant = np.prod([np.outer(np.diag(g), np.diag(g)) - g**2 for g in (left, right)], axis=0)
        return trace - np.sqrt(np.maximum(trace**2 - 4 * determinant, 0))

    def best_weights(pair: Mixes) -> NDArray[np.float64]:
        (left, right), weights = merged_grams(pair), np.ones(2)
        for _ in range(10):
            weights = left @ right @ weights
            weights /= np.sqrt(weights @ right @ weights) + TINY
        return np.array([right @ weights, weights])

    mixes = _merge(len(grams[0]), rank, costs, best_weights)
    return Factors(*(side @ device.floats(mix) for side, mix in zip(factors, mixes, strict=True)))


def _merge(
    n_factors: int,
    rank: int,
    costs: Callable[[Mixes], NDArray[np.float64]],
    weights: Callable[[Mixes], NDArray[np.float64]],
) -> Mixes:
    """Merge the pair with the lowest of the `costs`, by its `weights` on each side, until `rank` factors are left."""
    mixes = [np.eye(n_factors)] * 2
    for _ in range(n_factors - rank):
        cost = costs(mixes)
        np.fill_diagonal(cost, np.inf)
        pair = list(np.unravel_index(cost.argmin(), cost.shape))
        sides = zip(mixes, weights([mix[:, pair] for mix in mixes]), strict=True)
        mixes = [np.column_stack([np.delete(mix, pair, axis=1), mix[:, pair] @ own]) for mix, own in sides]
    return mixes
