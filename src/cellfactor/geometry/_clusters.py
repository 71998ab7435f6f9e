"""Cuts points into many small clusters. No chance is involved, so the order of the rows has no effect."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from cellfactor.geometry._points import renumbered

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry._expression import Floats

_ROUNDS = 10  # of k-means, which only tidies the borders


class _Cut(NamedTuple):
    """The best way to cut a cluster in two, and the sum of squares that this removes."""

    gain: float
    rows: NDArray[np.intp]
    at: int


def bisecting_kmeans(points: Floats, count: int) -> NDArray[np.intp]:
    """Return each row's cluster, of up to `count`. A small group that lies far off is cut as soon as a large one."""
    cuts = [_best_cut(points, np.arange(len(points)))]
    while len(cuts) < count and (best := max(cuts, key=lambda cut: cut.gain)).gain > 1e-6:
        cuts = [cut for cut in cuts if cut is not best]
        cuts += [_best_cut(points, part) for part in np.split(best.rows, [best.at])]
    clusters = np.zeros(len(points), np.intp)
    for number, cut in enumerate(cuts):
        clusters[cut.rows] = number
    for _ in range(_ROUNDS):
        centres = group_means(points, clusters)
        clusters = renumbered((points @ centres.T - (centres * centres).sum(axis=1) / 2).argmax(axis=1))
    return clusters


def group_means(values: Floats, groups: NDArray[np.intp]) -> Floats:
    """Average the rows of each group."""
    weights = (1 / np.bincount(groups)[groups]).astype(values.dtype)
    return sparse.csr_matrix((weights, (groups, np.arange(len(groups))))) @ values


def _best_cut(points: Floats, rows: NDArray[np.intp]) -> _Cut:
    """Try every cut across the cluster's main axis."""
    if len(rows) < 2:
        return _Cut(0, rows, 0)
    centred = points[rows] - points[rows].mean(axis=0)
    scatter, last = centred.T @ centred, points.shape[1] - 1
    order = np.argsort(
        centred @ eigh(scatter, subset_by_index=(last, last), check_finite=False)[1][:, 0], kind="stable"
    )
    sums, sizes = np.cumsum(centred[order], axis=0)[:-1], np.arange(1, len(rows))
    gains = (sums * sums).sum(axis=1) * len(rows) / (sizes * (len(rows) - sizes))
    return _Cut(float(gains.max()), rows[order], int(gains.argmax()) + 1)
