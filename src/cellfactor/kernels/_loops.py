"""The numba loops behind the CPU device. Each is compiled for one signature on first use, and cached on disk."""

from __future__ import annotations

import logging
from functools import cache, wraps
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import types
from numba.core import event
from numba.cpython.unsafe.numbers import trailing_zeros

from cellfactor.kernels import _simd as simd
from cellfactor.kernels._cache import compile_cached
from cellfactor.kernels._device import TINY, Array, Term

if TYPE_CHECKING:
    from collections.abc import Callable

_RATIO, _FITTED = int(Term.RATIO), int(Term.FITTED)
PANEL = 64  # rows that are taken side by side, one to a vector lane


def _reads(dtype: Any, ndim: int = 1) -> types.Array:
    return types.Array(dtype, ndim, "C", readonly=True)


_INTS, _FLOATS, _TABLE = _reads(types.int32), _reads(types.float32), _reads(types.float32, 2)
_INTS_OUT, _FLOATS_OUT, _TABLE_OUT = types.int32[::1], types.float32[::1], types.float32[:, ::1]


@cache
def _say_compiling() -> None:
    logging.getLogger("cellfactor").warning("cellfactor is compiling its kernels, which are then kept on disk.")


class _Notice(event.Listener):
    """Tells the user why a call is slow. Loading from the cache sets off no event."""

    def on_start(self, _: Any) -> None:
        _say_compiling()

    def on_end(self, _: Any) -> None:
        pass


def _loop(*signature: Any, reorder: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    freedoms = {"contract", "reassoc"} if reorder else {"contract"}  # a sum vectorises only if it may be reordered

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @cache
        def compiled() -> Any:
            with event.install_listener("numba:compile", _Notice()):
                return compile_cached(function, signature, nogil=True, error_model="numpy", fastmath=freedoms)

        return wraps(function)(lambda *args: compiled()(*args))

    return decorate


@cache
def sweep(width: int, term: int, want_rows: bool, want_columns: bool, want_loss: bool) -> Callable[..., float]:
    """Build one variant of the fused pass. With these as constants, it runs in half the instructions."""

    @_loop(_FLOATS, _INTS, _INTS, _TABLE, _TABLE, _TABLE_OUT, _TABLE_OUT, _FLOATS_OUT, _FLOATS_OUT)
    def run(
        data: Array,
        indices: Array,
        indptr: Array,
        scores: Array,
        loadings: Array,
        rows: Array,
        columns: Array,
        own: Array,
        gathered: Array,
    ) -> float:
        def visit(genes: Any, values: Any, loss: Any) -> Any:
            weights = values
            if term == _RATIO:
                weights = values / (simd.dots(width, own, loadings, genes) + simd.splat(TINY))
                if want_loss:
                    loss = loss + values * simd.log(weights)
            elif term == _FITTED:
                weights = simd.where_stored(values, simd.dots(width, own, loadings, genes))
                loss = loss + (values - weights) * (values - weights)
            if want_rows:
                simd.gather(width, gathered, loadings, genes, weights)
            if want_columns:
                simd.scatter(width, own, columns, genes, weights)
            return loss

        total = 0.0
        for row in range(len(indptr) - 1):
            for factor in range(scores.shape[1]):
                own[factor] = scores[row, factor]
            for factor in range(width if width else len(gathered)):
                gathered[factor] = 0
            loss = simd.splat(0)
            start, stop = np.int64(indptr[row]), np.int64(indptr[row + 1])
            while start + simd.BATCH <= stop:
                genes, values = simd.load_batch(indices, data, start)
                loss = visit(genes, values, loss)
                start += simd.BATCH
            if start < stop:
                genes, values = simd.load_tail(indices, data, start, stop)
                loss = visit(genes, values, loss)
            for factor in range(rows.shape[1]):
                rows[row, factor] = gathered[factor]
            if want_loss:
                total += simd.total(loss)
        return total

    return run


@_loop(_TABLE, _TABLE, _TABLE, _FLOATS, types.int64, _TABLE_OUT, types.float32[:, :, ::1])
def descend(factor: Array, gram: Array, target: Array, ridge: Array, n_sweeps: int, out: Array, scratch: Array) -> None:
    """Run coordinate descent on panels of rows, transposed so that each step is a vector operation."""
    n_rows, n_factors = factor.shape
    values, targets, spare = scratch[0], scratch[1], scratch[2]
    slope, ridges = spare[0], spare[1]
    for first in range(0, n_rows, PANEL):
        count = min(PANEL, n_rows - first)
        for lane in range(count):
            ridges[lane] = ridge[first + lane]
            for k in range(n_factors):
                values[k, lane] = factor[first + lane, k]
                targets[k, lane] = target[first + lane, k]
        for _ in range(n_sweeps):
            for k in range(n_factors):
                simd.combine_rows(PANEL, slope, gram[k], values)
                diagonal = gram[k, k]
                for lane in range(PANEL):
                    pull = targets[k, lane] - slope[lane] + diagonal * values[k, lane]
                    values[k, lane] = max(pull / (diagonal + ridges[lane] + np.float32(TINY)), np.float32(0))
        for lane in range(count):
            for k in range(n_factors):
                out[first + lane, k] = values[k, lane]


def descent_scratch(n_factors: int) -> Array:
    """Allocate the panels of `descend`."""
    return np.zeros((3, max(n_factors, 2), PANEL), np.float32)


@_loop(_TABLE, _TABLE_OUT, _FLOATS, reorder=True)
def damp(counts: Array, fitted: Array, shapes: Array) -> float:
    """Take the Gamma-Poisson weights of a dense tile, and their loss."""
    total = 0.0
    for row in range(len(counts)):
        loss = np.float32(0)
        for column in range(len(shapes)):
            above = counts[row, column] + shapes[column]
            ratio = above / (fitted[row, column] + shapes[column])
            fitted[row, column] = ratio
            loss += above * simd.log(ratio)
        total += float(loss)
    return total


@_loop(_FLOATS, _INTS, _FLOATS, _FLOATS_OUT)
def rescale(data: Array, indptr: Array, by_row: Array, out: Array) -> None:
    """Multiply each stored value by its row's scale."""
    for row in range(len(indptr) - 1):
        scale = by_row[row]
        for at in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
            out[at] = data[at] * scale


@_loop(_FLOATS, _INTS, _INTS, _INTS, _FLOATS_OUT, _INTS_OUT, _INTS_OUT)
def take_columns(
    data: Array, indices: Array, indptr: Array, places: Array, new_data: Array, new_indices: Array, new_indptr: Array
) -> None:
    """Keep the nonzero values of the columns that have a place."""
    kept = np.uint32(0)
    for row in range(len(indptr) - 1):
        first, stop = np.uint32(indptr[row]), np.uint32(indptr[row + 1])
        # All of the row's places are looked up first, so that no lookup waits for a write.
        for at in range(first, stop):
            new_indices[kept + at - first] = places[np.uint32(indices[at])]
        ahead = kept - first
        for at in range(first, stop):
            # Write first and count after: a branch here is mispredicted too often.
            place, value = new_indices[np.uint32(at + ahead)], data[at]
            new_data[kept], new_indices[kept] = value, place
            kept += np.uint32((place >= 0) & (value != 0))
        new_indptr[row + 1] = kept


@_loop(_INTS, _INTS, _INTS_OUT)
def count_repeats(indices: Array, indptr: Array, last_row: Array) -> int:
    """Count repeated columns within rows, by noting the last row that had each column."""
    repeats = 0
    for row in range(len(indptr) - 1):
        for at in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
            column = np.uint32(indices[at])
            repeats += last_row[column] == row
            last_row[column] = row
    return repeats


@_loop(_FLOATS, _INTS, _INTS, _INTS_OUT, _FLOATS_OUT, _INTS_OUT, _INTS_OUT)
def merge_repeats(
    data: Array, indices: Array, indptr: Array, slots: Array, new_data: Array, new_indices: Array, new_indptr: Array
) -> None:
    """Sum repeated columns within rows, by noting where each column was last written."""
    kept = 0
    for row in range(len(indptr) - 1):
        for at in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
            column = np.uint32(indices[at])
            if slots[column] >= new_indptr[row]:
                new_data[slots[column]] += data[at]
            else:
                new_data[kept], new_indices[kept], slots[column] = data[at], column, kept
                kept += 1
        new_indptr[row + 1] = kept


@_loop(_FLOATS, _INTS, _INTS, _TABLE_OUT)
def densify(data: Array, indices: Array, indptr: Array, out: Array) -> None:
    """Add the stored values of some rows to a dense tile."""
    for row in range(len(out)):
        for at in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
            out[row, np.uint32(indices[at])] += data[at]


@_loop(_TABLE, _FLOATS, types.int32[:, ::1], _TABLE_OUT)
def smallest(products: Array, offsets: Array, places: Array, values: Array) -> None:
    """Keep a sorted list of each row's smallest `offsets - products`. `values` starts at infinity."""
    last = values.shape[1] - 1
    n_columns = products.shape[1]
    for row in range(len(products)):
        worst = values[row, last]
        for first in range(0, n_columns, 64):
            stop = min(first + 64, n_columns)
            # Most runs hold no candidate, and this test of a whole run vectorises.
            hits = np.int32(0)
            for column in range(np.uint32(first), np.uint32(stop)):
                hits |= np.int32(offsets[column] - products[row, column] < worst)
            if hits == 0:
                continue
            for column in range(first, stop):
                value = offsets[column] - products[row, column]
                if value < worst:
                    at = last
                    while at > 0 and values[row, at - 1] > value:
                        values[row, at], places[row, at] = values[row, at - 1], places[row, at - 1]
                        at -= 1
                    values[row, at], places[row, at] = value, column
                    worst = values[row, last]


@_loop(
    _TABLE,
    _reads(types.float32, 3),
    _reads(types.int32, 2),
    _INTS,
    _INTS,
    _INTS,
    types.int32[:, ::1],
    _TABLE_OUT,
    _FLOATS_OUT,
)
def scan(
    queries: Array,
    panels: Array,
    names: Array,
    starts: Array,
    readers: Array,
    first_readers: Array,
    places: Array,
    values: Array,
    products: Array,
) -> None:
    """Pass each list's panels before the queries that read it. A query keeps its smallest products in a heap."""
    count = values.shape[1]
    for own in range(len(starts) - 1):
        for panel in range(starts[own], starts[own + 1]):
            points = panels[panel]
            for at in range(first_readers[own], first_readers[own + 1]):
                row = np.uint32(readers[at])
                simd.combine_rows(PANEL, products, queries[row], points)
                hits = simd.below(PANEL, products, values[row, 0])
                while hits:
                    lane = trailing_zeros(hits)
                    hits &= hits - np.uint64(1)
                    value = products[lane]
                    if value >= values[row, 0]:
                        continue
                    node, child = np.uint64(0), np.uint64(1)
                    while child < count:
                        child += np.uint64(
                            values[row, min(child + np.uint64(1), np.uint64(count - 1))] > values[row, child]
                        )
                        if values[row, child] <= value:
                            break
                        values[row, node], places[row, node] = values[row, child], places[row, child]
                        node, child = child, child + child + np.uint64(1)
                    values[row, node], places[row, node] = value, names[panel, lane]
