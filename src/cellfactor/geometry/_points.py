"""Small operations on rows of points, and on their group numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor.kernels import TINY

if TYPE_CHECKING:
    from numpy.typing import NDArray


def unit_rows(points: NDArray[np.float32]) -> NDArray[np.float32]:
    """Scale each row to length one, unless it is zero."""
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)


def column_directions(values: NDArray[Any]) -> NDArray[np.float32]:
    """Return a row for each column, such that the product of two is their correlation."""
    return unit_rows((values - values.mean(axis=0)).T)


def farthest_points(directions: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    """Pick rows that each lie far from those before. No chance is involved, so the order of the rows has no effect."""
    closeness = directions @ directions.mean(axis=0)
    picks = []
    for _ in range(count):
        picks.append(closeness.argmin())
        closeness = np.maximum(closeness, directions @ directions[picks[-1]])
    return np.array(picks)


def renumbered(groups: NDArray[np.intp]) -> NDArray[np.intp]:
    """Close the gaps that dropping rows leaves among group numbers."""
    return (np.cumsum(np.bincount(groups) > 0) - 1)[groups]


def shares_of(amounts: Any) -> Any:
    """Scale each row to sum to one, on the host or a device."""
    return amounts / (amounts.sum(axis=1, keepdims=True) + TINY)
