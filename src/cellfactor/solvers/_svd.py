"""A truncated singular value decomposition by randomized subspace iteration, on the kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cellfactor.solvers._loop import Factors

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.kernels import Array, Device, Matrix

_EXTRA_VECTORS = 6


def truncated_svd(
    matrix: Matrix, rank: int, rng: np.random.Generator, *, n_iter: int = 3, groups: Array = None
) -> Factors:
    """Return `U S` and `V`, with columns of zeros where the matrix has no more rank.

    `groups`, rows by groups with a one in each row, has each group centred first; one group makes this PCA.
    """
    device = matrix.device
    width = min(8 * -(-(rank + _EXTRA_VECTORS) // 8), matrix.n_columns)  # the kernels pad to eight anyway

    def project(basis: Array) -> Array:
        scores = matrix.dot(basis)
        # With centred scores, the transposed product needs no correction of its own.
        return scores if groups is None else scores - groups @ (groups.T @ scores / groups.sum(axis=0)[:, None])

    basis = device.floats(rng.standard_normal((matrix.n_columns, width), np.float32))
    for _ in range(n_iter):
        basis = matrix.tdot(project(basis))
        lengths, axes = _principal_axes(device, basis)
        basis = basis @ device.floats(axes / np.where(lengths > 1e-7 * lengths[0], lengths, np.inf))
    scores = project(basis)
    rotation = device.floats(_principal_axes(device, scores)[1][:, :rank])
    return Factors(scores @ rotation, basis @ rotation)


def _principal_axes(device: Device, tall: Array) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the singular values and right singular vectors of a tall array, largest first."""
    tall = tall.astype(np.float64)
    squares, axes = np.linalg.eigh(device.to_host(tall.T @ tall))
    return np.sqrt(np.maximum(squares[::-1], 0)), axes[:, ::-1]
