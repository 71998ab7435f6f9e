"""Nearest neighbours by Euclidean distance, in tiles so that no rows-by-rows array is ever formed."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cellfactor.kernels._cpu import CPU
from cellfactor.kernels._matrix import Matrix, combine
from cellfactor.kernels._search import ROUGH, THOROUGH, search

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.kernels._device import Array, Device
    from cellfactor.kernels._matrix import Parts

    Found = tuple[NDArray[np.int32], NDArray[np.float32]]


def nearest(device: Device, queries: Array, points: Array, count: int, *, rough: bool = False) -> Found:
    """Find each query's `count` nearest points: their rows and distances on the host, nearest first.

    Among many points, a `rough` search misses about one in ten.
    """
    centre = points.mean(axis=0, dtype=np.float64).astype(np.float32)  # shrinks the squares that must cancel
    queries, points = (points - centre,) * 2 if queries is points else (queries - centre, points - centre)
    if device is CPU:
        return _distances(
            device,
            *search(queries, points, count, ROUGH if rough else THOROUGH),
            np.einsum("ij,ij->i", queries, queries) / 2,
        )
    halves, transposed = (points * points).sum(axis=1) / 2, device.floats(points.T)
    step = device.tile_rows(len(points))

    def search_tile(start: int) -> Parts:
        return device.smallest(queries[start : start + step] @ transposed, halves, count), ()

    (places, values), _ = combine(device.xp, device.map(search_tile, range(0, len(queries), step)))
    return _distances(device, places, values, (queries * queries).sum(axis=1) / 2)


def neighbors(device: Device, points: Array | Matrix, count: int) -> Found:
    """Find each row's `count` nearest other rows."""
    if isinstance(points, Matrix):
        places, distances = _nearest_rows(points, count + 1)
    else:
        places, distances = nearest(device, points, points, count + 1)
    others = places != np.arange(len(places))[:, None]
    others[others.all(axis=1), -1] = False  # among identical rows, a row may not have found itself
    return places[others].reshape(len(places), count), distances[others].reshape(len(places), count)


def _nearest_rows(matrix: Matrix, count: int) -> Found:
    device = matrix.device
    halves = matrix.map_values(np.square).row_sums() / 2
    found = [
        (device.smallest(device.floats(matrix.dot(tile.T).T), halves, count), ())
        for block in matrix.blocks()
        for _, tile in block.tiles(max(matrix.shape))
    ]
    (places, values), _ = combine(device.xp, found)
    return _distances(device, places, values, halves)


def _distances(device: Device, places: Array, values: Array, halves: Array) -> Found:
    xp = device.xp
    values = values + halves[:, None]
    # A smaller gap is rounding, as between identical rows.
    return device.to_host(places), device.to_host(xp.sqrt(2 * xp.where(values > 1e-6 * halves[:, None], values, 0)))
