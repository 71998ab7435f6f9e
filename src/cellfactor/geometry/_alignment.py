"""Takes batch out of a low-dimensional view of the cells, so that a neighbour graph links the batches."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

_ROUNDS = 10
_SOFTNESS = 0.1  # of a cluster, in cosine


def unit_rows(points: NDArray[np.float32]) -> NDArray[np.float32]:
    """Scale each row to length one, unless it is zero."""
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)


def farthest_points(directions: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    """Pick rows that each lie far from those before. No chance is involved, so the order of the rows has no effect."""
    closeness = directions @ directions.mean(axis=0)
    picks = []
    for _ in range(count):
        picks.append(closeness.argmin())
        closeness = np.maximum(closeness, directions @ directions[picks[-1]])
    return np.array(picks)


def align_batches(points: NDArray[np.float32], batches: NDArray[np.intp]) -> NDArray[np.float32]:
    """Within soft clusters that favour a mix of batches, move each batch onto the cluster's mean.

    This follows the idea of Harmony (Korsunsky et al. 2019). A population that only one batch has stays where it is.
    """
    members = [np.flatnonzero(batches == batch) for batch in np.unique(batches)]
    if len(members) == 1:
        return points
    shares = np.array([len(rows) / len(points) for rows in members], np.float32)[:, None]
    aligned = points
    directions = unit_rows(points)
    centres = directions[farthest_points(directions, int(np.clip(len(points) // 30, 2, 50)))]
    for _ in range(_ROUNDS):
        directions = unit_rows(aligned)
        nearness = np.exp((directions @ centres.T - 1) / _SOFTNESS)
        favour = np.ones((len(members), len(centres)), np.float32)
        for _ in range(4):
            weights = [nearness[rows] * own for rows, own in zip(members, favour, strict=True)]
            weights = [own / own.sum(axis=1, keepdims=True) for own in weights]
            sizes = np.array([own.sum(axis=0) for own in weights])
            # Half a step towards the batches' fair shares of each cluster; a whole one would oscillate.
            favour = np.sqrt(favour) * ((shares * sizes.sum(axis=0) + 1) / (sizes + 1))
        pairs = list(zip(members, weights, strict=True))
        centres = unit_rows(np.sum([own.T @ directions[rows] for rows, own in pairs], axis=0))
        sums = np.array([own.T @ points[rows] for rows, own in pairs])
        means = sums.sum(axis=0) / (sizes.sum(axis=0)[:, None] + 1e-6)
        shifts = (sums - sizes[..., None] * means) / (sizes[..., None] + 1)
        aligned = np.empty_like(points)
        for (rows, own), shift in zip(pairs, shifts, strict=True):
            aligned[rows] = points[rows] - own @ shift
    return aligned


def renumbered(groups: NDArray[np.intp]) -> NDArray[np.intp]:
    """Close the gaps that dropping rows leaves among group numbers."""
    return (np.cumsum(np.bincount(groups) > 0) - 1)[groups]
