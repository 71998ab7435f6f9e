"""Starting points, shared by both solvers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cellfactor.kernels import MAX_FACTORS, TINY, Term
from cellfactor.solvers._loop import Factors
from cellfactor.solvers._svd import truncated_svd

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import ArrayLike

    from cellfactor.kernels import Array, Matrix


def uniform(matrix: Matrix, rank: int, rng: np.random.Generator) -> Factors:
    """Draw both factors from [0, 1), on the host so that every device starts alike."""
    return Factors(*(matrix.device.floats(rng.random((size, rank), np.float32)) for size in matrix.shape))


def nndsvd(matrix: Matrix, rank: int, rng: np.random.Generator, n_iter: int = 3) -> Factors:
    """Keep the larger non-negative part of each singular pair (Boutsidis and Gallopoulos 2008)."""
    xp = matrix.xp
    left, right = truncated_svd(matrix, rank, rng, n_iter=n_iter)

    def lengths(array: Array) -> Array:
        return xp.sqrt((array * array).sum(axis=0))

    positive, negative = (lengths(xp.maximum(s * left, 0)) * lengths(xp.maximum(s * right, 0)) for s in (1, -1))
    sign = 2 * (positive >= negative).astype(np.float32) - 1
    size = xp.sqrt(xp.maximum(positive, negative))
    parts = (xp.maximum(sign * side, 0) for side in (left, right))
    return Factors(*(part * (size / (lengths(part) + TINY)) for part in parts))


def nndsvda(matrix: Matrix, rank: int, rng: np.random.Generator) -> Factors:
    """Fill the zeros of `nndsvd` with the matrix's mean, since multiplicative updates never leave zero."""
    mean = float(matrix.row_sums().sum(dtype=np.float64)) / (matrix.shape[0] * matrix.shape[1])
    return Factors(*(matrix.xp.where(side > 0, side, np.float32(mean)) for side in nndsvd(matrix, rank, rng)))


_METHODS: dict[str, Callable[[Matrix, int, np.random.Generator], Factors]] = {
    "nndsvd": nndsvd,
    "nndsvda": nndsvda,
    "random": uniform,
}


def make_start(matrix: Matrix, rank: int, init: str | tuple[ArrayLike, ArrayLike], rng: np.random.Generator) -> Factors:
    """Start by the method that `init` names, or from the scores and loadings that it holds."""
    if isinstance(init, str):
        if init not in _METHODS:
            raise ValueError(f"init={init!r} is not known. Use one of {list(_METHODS)}, or (scores, loadings).")
        return _METHODS[init](matrix, rank, rng)
    arrays = [matrix.device.floats(array) for array in init]
    shapes = [(size, rank) for size in matrix.shape]
    if [array.shape for array in arrays] != shapes:
        raise ValueError(f"init must be (scores, loadings) of the shapes {shapes}, not {[a.shape for a in arrays]}.")
    if not all(bool(((array >= 0) & (array < np.inf)).all()) for array in arrays):
        raise ValueError("init holds negative, NaN or infinite values. A start must be finite and non-negative.")
    return Factors(*arrays)


def check_rank(
    rank: int,
    shape: tuple[int, int] = (MAX_FACTORS, MAX_FACTORS),
    names: tuple[str, str] = ("rows", "columns"),
    cure: str = "Lower n_components",
) -> None:
    """Refuse a number of factors that the matrix cannot carry."""
    if isinstance(rank, bool) or not isinstance(rank, int | np.integer) or rank < 1:
        raise ValueError(f"n_components must be a whole number of at least 1, not {rank!r}.")
    if rank > MAX_FACTORS:
        raise ValueError(f"{rank} factors are more than the limit. {cure}: at most {MAX_FACTORS}.")
    for size, name in zip(shape, names, strict=True):
        if rank > size:
            raise ValueError(
                f"{rank} factors are more than the {size} {name} in the fit. {cure}: at most {min(shape)}."
            )


def regress_loadings(matrix: Matrix, scores: Array, n_steps: int = 15) -> Array:
    """Return the loadings that best explain counts, given their scores."""
    exposure, loadings = scores.sum(axis=0) + TINY, matrix.xp.ones((matrix.n_columns, scores.shape[1]), np.float32)
    for _ in range(n_steps):
        loadings = loadings * matrix.sweep(Term.RATIO, scores, loadings, columns=True).columns / exposure + TINY
    return loadings
