"""The CPU device: NumPy arrays, numba loops and a thread pool."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor.kernels import _loops as loops
from cellfactor.kernels._device import Array, Block, Device, Sweep, Term
from cellfactor.kernels._simd import widest_vector
from cellfactor.kernels._threads import thread_count, thread_map

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from numpy.typing import NDArray

_CACHE_LINE = 64
_MIN_BLOCK = 100_000  # stored values; under this a thread costs more to wake than it saves
_MAX_BLOCK = 4_000_000  # bounds a block's temporaries, its float32 sums and the wait for Ctrl-C
_WIDEST_VARIANT = 64  # wider factors share one compiled loop, whose overhead they dwarf
_ABSENT = np.empty((0, 0), np.float32)


def aligned_zeros(n_rows: int, width: int) -> NDArray[np.float32]:
    """Allocate rows that start on a cache line: a vector load across two lines costs double."""
    buffer = np.zeros(n_rows * width + _CACHE_LINE // 4, np.float32)
    skip = -buffer.__array_interface__["data"][0] % _CACHE_LINE // 4
    return buffer[skip : skip + n_rows * width].reshape(n_rows, width)


class Cpu(Device):
    """Computes on this machine's cores."""

    name = "cpu"
    tile_entries = 2**18
    sync_every = 1
    short_list = 64

    def __reduce__(self) -> str:
        return "CPU"

    @property
    def xp(self) -> Any:
        return np

    def to_host(self, array: Array) -> NDArray[Any]:
        return array

    def count_blocks(self, n_stored: int) -> int:
        threads = max(1, min(thread_count(), n_stored // _MIN_BLOCK))
        return threads * max(1, math.ceil(n_stored / (threads * _MAX_BLOCK)))

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return thread_map(function, items) if len(items) > 1 else [function(item) for item in items]

    def choose(self, condition: Array, if_true: Array, if_false: Array) -> Array:
        return if_true if condition else if_false

    def sweep(
        self, block: Block, term: Term, scores: Array, loadings: Array, *, rows: bool, columns: bool, losses: bool
    ) -> Sweep:
        n_factors = (scores if loadings is None else loadings).shape[1]
        lanes = widest_vector() if n_factors > 8 else 8
        width = lanes * math.ceil(n_factors / lanes)
        padded = _ABSENT
        if loadings is not None:
            padded = aligned_zeros(block.n_columns, width)
            padded[:, :n_factors] = loadings
        by_row = np.empty((block.n_rows, n_factors), np.float32) if rows else _ABSENT
        by_column = aligned_zeros(block.n_columns, width) if columns else _ABSENT
        own = _ABSENT if scores is None else self.floats(scores)
        run = loops.sweep(width if width <= _WIDEST_VARIANT else 0, int(term), rows, columns, losses)
        loss = run(block.data, block.indices, block.indptr, own, padded, by_row, by_column, *aligned_zeros(2, width))
        return Sweep(
            by_row if rows else None,
            by_column[:, :n_factors] if columns else None,
            np.float64(loss) if losses else None,
        )

    def descend(self, factor: Array, gram: Array, target: Array, ridge: Array, n_sweeps: int) -> Array:
        factor, gram, target, ridge = map(self.floats, (factor, gram, target, ridge))
        out = np.empty_like(factor)
        step = math.ceil(len(factor) / self.count_blocks(factor.size * len(gram) * n_sweeps // 50))

        def descend_rows(start: int) -> None:
            rows = slice(start, start + step)
            scratch = loops.descent_scratch(len(gram))
            loops.descend(factor[rows], gram, target[rows], ridge[rows], n_sweeps, out[rows], scratch)

        self.map(descend_rows, range(0, len(factor), step))
        return out

    def damp(self, counts: Array, fitted: Array, shapes: Array) -> Array:
        return np.float64(loops.damp(counts, fitted, self.floats(shapes)))

    def rescale(self, block: Block, by_row: Array) -> Array:
        out = np.empty(len(block.data), np.float32)
        loops.rescale(block.data, block.indptr, self.floats(by_row), out)
        return out

    def take_columns(self, block: Block, places: Array, n_columns: int) -> Block:
        return self._rebuild(loops.take_columns, block, places, n_columns)

    def merge_repeats(self, block: Block) -> Block:
        if not loops.count_repeats(block.indices, block.indptr, np.full(block.n_columns, -1, np.int32)):
            return block
        return self._rebuild(loops.merge_repeats, block, np.full(block.n_columns, -1, np.int32), block.n_columns)

    def _rebuild(self, loop: Callable[..., None], block: Block, by_column: Array, n_columns: int) -> Block:
        data, indices = np.empty(len(block.data), np.float32), np.empty(len(block.data), np.int32)
        indptr = np.zeros(block.n_rows + 1, np.int32)
        loop(block.data, block.indices, block.indptr, by_column, data, indices, indptr)
        for array in (data, indices):
            array.resize(indptr[-1], refcheck=False)
        return Block(self, data, indices, indptr, n_columns)

    def densify(self, block: Block, rows: slice) -> Array:
        out = np.zeros((rows.stop - rows.start, block.n_columns), np.float32)
        loops.densify(block.data, block.indices, block.indptr[rows.start : rows.stop + 1], out)
        return out

    def smallest_few(self, products: Array, offsets: Array, count: int) -> tuple[Array, Array]:
        places = np.zeros((len(products), count), np.int32)
        values = np.full(places.shape, np.inf, np.float32)
        loops.smallest(self.floats(products), offsets, places, values)
        return places, values


CPU = Cpu()
