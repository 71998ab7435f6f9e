"""Nearest neighbours on the CPU, in time that grows in step with the points.

The points are put into lists around centres, and a query reads the lists of its nearest centres, which the same search
finds. The answer is the same in every run, and with any number of threads.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from cellfactor.kernels import _loops as loops
from cellfactor.kernels._cpu import CPU, aligned_zeros

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Points = NDArray[np.float32]

_EXACT_UP_TO = 6000  # points
_LIST_SIZE, THOROUGH = 256, 16  # which finds 98% to 100% of the true neighbours in a cell embedding
ROUGH = 4  # lists to read where a near miss does no harm
_SAMPLED, _ROUNDS = 24, 3  # points for each centre, and rounds of k-means
_QUERIES_AT_ONCE = 2048  # whose coordinates and candidates stay in the cache


class _Lists(NamedTuple):
    """Points in panels, each of which holds its axes and then half its squared lengths, one point to a vector lane."""

    panels: Points
    names: NDArray[np.int32]
    """Panels by lanes: the points' rows."""
    starts: NDArray[np.int32]
    """Each list's first panel."""

    @classmethod
    def of(cls, points: Points, homes: NDArray[np.int32]) -> _Lists:
        sizes, order = np.bincount(homes), np.argsort(homes, kind="stable")
        starts = np.append(0, np.cumsum(-(-sizes // loops.PANEL)))
        names = np.full((starts[-1], loops.PANEL), -1, np.int32)
        names.flat[np.arange(len(homes)) + np.repeat(starts[:-1] * loops.PANEL - np.cumsum(sizes) + sizes, sizes)] = (
            order
        )
        panels = aligned_zeros(len(names) * (points.shape[1] + 1), loops.PANEL).reshape(len(names), -1, loops.PANEL)
        for first in range(0, len(names), 64):
            own = points.take(names[first : first + 64], axis=0)
            panels[first : first + 64, :-1] = -own.transpose(0, 2, 1)
            panels[first : first + 64, -1] = np.einsum("pla,pla->pl", own, own) / 2
        panels[:, -1][names < 0] = np.inf
        return cls(panels, names, starts.astype(np.int32))

    def read(self, queries: Points, probes: NDArray[np.int32], count: int) -> tuple[NDArray[np.int32], Points]:
        """Search the lists that `probes` names for each query, the likeliest first."""
        places, values = np.empty((len(queries), count), np.int32), np.empty((len(queries), count), np.float32)
        # Queries from one list read much the same others.
        order = np.argsort(probes[:, 0], kind="stable")

        def read_some(rows: NDArray[np.intp]) -> None:
            own = np.column_stack([queries.take(rows, axis=0), np.ones(len(rows), np.float32)])
            found, least = np.full((len(rows), count), -1, np.int32), np.full((len(rows), count), np.inf, np.float32)
            for part in (probes[rows, :1], probes[rows, 1:]):
                pointers = part.shape[1] * np.arange(len(rows) + 1)
                readers = sparse.csr_matrix(
                    (np.ones(part.size, bool), part.ravel(), pointers), (len(rows), len(self.starts) - 1)
                ).tocsc()
                loops.scan(own, *self, readers.indices, readers.indptr, found, least, aligned_zeros(1, loops.PANEL)[0])
            ranks = least.argsort(axis=1) + count * np.arange(len(rows))[:, None]
            places[rows], values[rows] = found.take(ranks), least.take(ranks)

        CPU.map(read_some, np.array_split(order, 2 * -(-len(order) // (2 * _QUERIES_AT_ONCE))))
        return places, values


def search(queries: Points, points: Points, count: int, n_lists: int) -> tuple[NDArray[np.int32], Points]:
    """Return each query's nearest points, and for each `|p|² / 2 - q·p`, ascending."""
    size = max(_LIST_SIZE, count)
    if len(points) <= _EXACT_UP_TO * size // _LIST_SIZE:
        return _exact(queries, points, count)
    centres = _centres(points, len(points) // size)
    probes = search(queries, centres, min(n_lists, len(centres)), max(n_lists // 2, ROUGH))[0]
    homes = probes[:, 0] if queries is points else search(points, centres, 1, ROUGH)[0][:, 0]
    lists = _Lists.of(points, homes)
    places, values = lists.read(queries, probes.clip(0, homes.max()), count)
    if (short := places[:, -1] < 0).any():  # among many identical points, most lists are empty
        places[short], values[short] = _exact(queries[short], points, count)
    return places, values


def _exact(queries: Points, points: Points, count: int) -> tuple[NDArray[np.int32], Points]:
    return _Lists.of(points, np.zeros(len(points), np.int32)).read(
        queries, np.zeros((len(queries), 1), np.int32), count
    )


def _centres(points: Points, count: int) -> Points:
    """Take rounds of k-means on a sample."""
    sample = points[np.random.default_rng(0).permutation(len(points))[: _SAMPLED * count]]
    centres = sample[:count]
    for _ in range(_ROUNDS):
        homes = np.unique(search(sample, centres, 1, ROUGH)[0][:, 0], return_inverse=True)[1]
        weights = (1 / np.bincount(homes)[homes]).astype(np.float32)
        centres = sparse.csr_matrix((weights, (homes, np.arange(len(homes))))) @ sample
    return centres
