"""The GPU device: CuPy arrays, cuBLAS for dense products, cuSPARSE to transpose, and our own fused kernels."""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING, Any

import cupy as cp
import numpy as np
from cupyx.scipy import sparse

from cellfactor.kernels._cuda_sources import OPTIONS, source, sweep_variant
from cellfactor.kernels._device import TINY, Array, Block, Device, Sweep, Term

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from numpy.typing import NDArray

_THREADS = 256
_WARPS = _THREADS // 32
_PIECE = 1024  # stored values that one warp takes at most
_NULL = np.uint64(0)


@cache
def _kernel(name: str) -> Any:
    return cp.RawModule(code=source(name), options=OPTIONS, name_expressions=[name]).get_function(name)


def _launch(name: str, grid: tuple[int, ...], *arguments: Any, shared_bytes: int = 0) -> None:
    typed = tuple(
        _NULL if value is None else np.int32(value) if isinstance(value, int | np.integer) else value
        for value in arguments
    )
    _kernel(name)(grid, (_THREADS,), typed, shared_mem=shared_bytes)


def _memory() -> tuple[int, int]:
    """Return the bytes that are free, and those that there are. The card knows, whichever the allocator."""
    (free, total), pool = cp.cuda.runtime.memGetInfo(), cp.get_default_memory_pool()
    limit = pool.get_limit() or total
    return min(free + pool.free_bytes(), limit - pool.used_bytes()), min(total, limit)


class Cuda(Device):
    """Computes on the current CUDA device."""

    name = "cuda"
    tile_entries = 2**26
    sync_every = 10
    short_list = 32

    @property
    def xp(self) -> Any:
        return cp

    def to_host(self, array: Array) -> NDArray[Any]:
        return cp.asnumpy(array)

    def count_blocks(self, n_stored: int) -> int:
        # A block in work needs several times its own eight bytes a value.
        return max(1, math.ceil(n_stored / min(2**28, max(_memory()[0] // 256, 2**16))))

    def has_room(self) -> bool:
        free, total = _memory()
        return free > total / 3  # the rest is for the factors, and for the block in work

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return [function(item) for item in items]

    def choose(self, condition: Array, if_true: Array, if_false: Array) -> Array:
        return cp.where(condition, if_true, if_false)

    def sweep(
        self, block: Block, term: Term, scores: Array, loadings: Array, *, rows: bool, columns: bool, losses: bool
    ) -> Sweep:
        scores, loadings = (None if side is None else self._aligned(side) for side in (scores, loadings))
        by_row = by_column = loss = None
        if columns:
            by_column, loss = _sweep(self._transposed(block), term, loadings, scores, True, losses and not rows)
        if rows or (losses and not columns):
            by_row, loss = _sweep(block, term, scores, loadings, rows, losses)
        return Sweep(by_row, by_column, None if loss is None else loss.sum())

    def _aligned(self, factor: Array) -> Array:
        factor = self.floats(factor)
        return factor.copy() if factor.data.ptr % 16 else factor

    def _transposed(self, block: Block) -> Block:
        """Keep a transposed copy: sums by column then need no atomics, whose order would vary between runs."""
        if "transposed" in block.layouts:
            return block.layouts["transposed"]
        other = _as_csr(block).tocsc()
        other = self.block(other.data, other.indices, other.indptr, block.n_rows)
        if self.has_room():
            block.layouts["transposed"] = other
        return other

    def descend(self, factor: Array, gram: Array, target: Array, ridge: Array, n_sweeps: int) -> Array:
        out = cp.empty(factor.shape, np.float32)
        arrays = map(self.floats, (factor, gram, target, ridge))
        grid, shared = (math.ceil(len(out) / _WARPS),), 4 * _WARPS * len(gram)
        _launch("descend", grid, *arrays, *out.shape, n_sweeps, np.float32(TINY), out, shared_bytes=shared)
        return out

    def damp(self, counts: Array, fitted: Array, shapes: Array) -> Array:
        losses = cp.empty(len(fitted), np.float64)
        _launch("damp", (math.ceil(len(fitted) / _WARPS),), counts, self.floats(shapes), *fitted.shape, fitted, losses)
        return losses.sum()

    def rescale(self, block: Block, by_row: Array) -> Array:
        return block.data * self.floats(by_row).take(_rows_of(block.indptr, len(block.data)))

    def take_columns(self, block: Block, places: Array, n_columns: int) -> Block:
        moved = places.take(block.indices)
        kept = cp.flatnonzero((moved >= 0) & (block.data != 0))
        return self.block(
            block.data[kept], moved[kept], cp.searchsorted(kept, block.indptr.astype(np.int64)), n_columns
        )

    def merge_repeats(self, block: Block) -> Block:
        # A transpose is sorted, so it is canonical unless a value repeats.
        if _as_csr(block).has_canonical_format or _as_csr(self._transposed(block)).has_canonical_format:
            return block
        merged = _as_csr(block).copy()
        merged.sum_duplicates()
        return self.block(merged.data, merged.indices, merged.indptr, block.n_columns)

    def densify(self, block: Block, rows: slice) -> Array:
        # Slicing the values would make the host wait for `indptr`; the kernel reads it in place.
        out = cp.zeros((rows.stop - rows.start, block.n_columns), np.float32)
        grid = (math.ceil(len(out) / _WARPS),)
        _launch("densify", grid, block.data, block.indices, block.indptr[rows.start :], *out.shape, out)
        return out

    def smallest_few(self, products: Array, offsets: Array, count: int) -> tuple[Array, Array]:
        places, values = (cp.empty((len(products), count), kind) for kind in (np.int32, np.float32))
        grid = (math.ceil(len(products) / _WARPS),)
        _launch("smallest", grid, self.floats(products), self.floats(offsets), *products.shape, count, places, values)
        return places, values


def _as_csr(block: Block) -> Any:
    return sparse.csr_matrix((block.data, block.indices, block.indptr), (block.n_rows, block.n_columns))


def _rows_of(indptr: Array, n_stored: int) -> Array:
    return cp.searchsorted(indptr, cp.arange(n_stored, dtype=np.int32), side="right") - 1


def _sweep(block: Block, term: Term, own: Array, other: Array, sums: bool, losses: bool) -> tuple[Array, Array]:
    n_rows, n_stored, n_factors = block.n_rows, len(block.data), other.shape[1]
    n_cuts = math.ceil(n_stored / _PIECE)
    total, carry = (cp.empty((size, n_factors), np.float32) if sums else None for size in (n_rows, n_cuts))
    loss, loss_carry = (cp.empty(size, np.float64) if losses else None for size in (n_rows, n_cuts))
    name, covered = sweep_variant(n_factors)
    _launch(
        name, (math.ceil((n_rows + n_cuts) / _WARPS), math.ceil(n_factors / covered)),
        block.data, block.indices, block.indptr, n_rows, n_stored, _PIECE, int(term), np.float32(TINY), n_factors,
        own, other, total, carry, loss, loss_carry,
    )  # fmt: skip
    grid = (math.ceil(n_rows * n_factors / _THREADS),)
    _launch("add_carries", grid, block.indptr, n_rows, _PIECE, n_factors, total, carry, loss, loss_carry)
    return total, loss


CUDA = Cuda()
