"""Nearest neighbours by Euclidean distance, in tiles so that no rows-by-rows array is ever formed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor.kernels._cpu import CPU
from cellfactor.kernels._matrix import Matrix, combine

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import NDArray

    from cellfactor.kernels._device import Array, Device
    from cellfactor.kernels._matrix import Parts

    Found = tuple[NDArray[np.int32], NDArray[np.float32]]


EXACT_UP_TO = 25_000
"""The most points that a CPU searches exactly."""

_LIST_SIZE = 100
_LISTS_SEARCHED = 32
_QUERIES_AT_ONCE = 10_000


def nearest(device: Device, queries: Array, points: Array, count: int) -> Found:
    """Find each query's `count` nearest points: their rows and distances on the host, nearest first."""
    centre = points.mean(axis=0, dtype=np.float64).astype(np.float32)  # shrinks the squares that must cancel
    queries, points = queries - centre, points - centre
    if device is CPU and len(points) > EXACT_UP_TO:
        return _approximate(queries, points, count)
    halves, transposed = (points * points).sum(axis=1) / 2, device.floats(points.T)
    step = device.tile_rows(len(points))

    def search(start: int) -> Parts:
        return device.smallest(queries[start : start + step] @ transposed, halves, count), ()

    (places, values), _ = combine(device.xp, device.map(search, range(0, len(queries), step)))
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


def _approximate(queries: NDArray[np.float32], points: NDArray[np.float32], count: int) -> Found:
    """Search short lists of nearby points. Their number grows with the data, so the time for a query does not."""
    import faiss

    def alone(function: Callable[..., Any], *arguments: Any) -> Any:
        before = faiss.omp_get_max_threads()
        if before == 1:  # on Windows the count is the whole process's, and another of our threads will put it back
            return function(*arguments)
        faiss.omp_set_num_threads(1)  # for this thread; our own pool is safe under forks, and gives one result
        try:
            return function(*arguments)
        finally:
            faiss.omp_set_num_threads(before)

    list_size = max(_LIST_SIZE, count)
    centres = faiss.IndexHNSWFlat(points.shape[1], 16)
    centres.hnsw.efSearch = 2 * _LISTS_SEARCHED
    alone(centres.add, points[np.random.default_rng(0).choice(len(points), len(points) // list_size, replace=False)])
    index = faiss.IndexIVFFlat(centres, points.shape[1], centres.ntotal)
    index.nprobe = _LISTS_SEARCHED
    alone(index.add, points)

    def search(rows: NDArray[np.intp]) -> Parts:
        squares, places = alone(index.search, queries[rows], count)
        return [places.astype(np.int32), squares], ()

    # Queries in the order of their nearest list read the same lists, which then stay in the cache.
    batches = np.array_split(np.arange(len(queries)), -(-len(queries) // _QUERIES_AT_ONCE))
    homes = np.concatenate(CPU.map(lambda rows: alone(centres.search, queries[rows], 1)[1][:, 0], batches))
    order = np.argsort(homes, kind="stable")
    found, _ = combine(np, CPU.map(search, [order[rows] for rows in batches]))
    places, squares = (array[np.argsort(order)] for array in found)
    distances = np.sqrt(np.maximum(squares, 0))
    # Among many identical points the lists can come up short.
    for row in np.flatnonzero(places[:, -1] < 0):
        gaps = np.linalg.norm(points - queries[row], axis=1)
        places[row] = np.argsort(gaps, kind="stable")[:count]
        distances[row] = gaps[places[row]]
    return places, distances


def _nearest_rows(matrix: Matrix, count: int) -> Found:
    device = matrix.device
    halves = matrix.map_values(device.xp.square).row_sums() / 2
    found = [
        (device.smallest(device.floats(matrix.dot(tile.T).T), halves, count), ())
        for block in matrix.blocks()
        for _, tile in block.tiles(max(matrix.shape))
    ]
    (places, values), _ = combine(device.xp, found)
    return _distances(device, places, values, halves)


def _distances(device: Device, places: Array, values: Array, halves: Array) -> Found:
    xp = device.xp
    return device.to_host(places), device.to_host(xp.sqrt(2 * xp.maximum(values + halves[:, None], 0)))
