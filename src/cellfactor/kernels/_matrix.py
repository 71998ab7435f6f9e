"""The data matrix as row blocks. Only it is large: a kernel takes one block and the factors."""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from cellfactor.kernels._device import TINY, Array, Block, Device, Sweep, Term

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from numpy.typing import NDArray

    Parts = tuple[Sequence[Array], Sequence[Array]]


KEPT_FROM_OUTSIDE = 2**28
"""The stored values (2 GiB) that one matrix keeps in memory of a file or a Dask array."""


@dataclass(frozen=True)
class Part:
    """One block of rows: how to get it, and the steps still to apply to it."""

    n_rows: int
    source: Any
    steps: tuple[Callable[[Any], Block], ...] = ()
    outside: bool = False
    """Whether the source is a file or a Dask task, and so perhaps larger than memory."""

    @classmethod
    def of_arrays(cls, device: Device, arrays: tuple[Any, Any, Any, int]) -> Part:
        """Describe a block by its CSR arrays and width, which stay where and as they are until it is loaded."""
        return cls(len(arrays[2]) - 1, arrays, (lambda arrays: device.block(*arrays),))

    @classmethod
    def of_block(cls, block: Block) -> Part:
        """Keep a block. If its device is full it goes to the host, and streams in for each pass."""
        device = block.device
        if device.has_room():
            return cls(block.n_rows, block)
        data, indices, indptr = map(device.to_host, (block.data, block.indices, block.indptr))
        return cls.of_arrays(device, (data, indices, indptr, block.n_columns))

    @property
    def is_task(self) -> bool:
        """Whether the source is Dask's."""
        return hasattr(self.source, "__dask_graph__")


def _arguments(steps: Sequence[Callable[[Any], Block]], rows: Sequence[Array], source: Any) -> list[Any]:
    return [reduce(lambda block, step: step(block), steps, source), *rows]


@dataclass(frozen=True)
class Matrix:
    """A non-negative matrix in row blocks. Changes to it are lazy, so that they cost one block's memory at a time."""

    device: Device
    parts: tuple[Part, ...]
    n_columns: int

    @classmethod
    def of_block(cls, block: Block) -> Matrix:
        """Take a block as a matrix of its own."""
        return cls(block.device, (Part(block.n_rows, block),), block.n_columns)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return sum(part.n_rows for part in self.parts), self.n_columns

    @property
    def xp(self) -> Any:
        """The namespace of the arrays that go with this matrix."""
        return self.device.xp

    def _split(self, arrays: Sequence[Array]) -> list[list[Array]]:
        bounds = np.cumsum([0, *(part.n_rows for part in self.parts)]).tolist()
        return [[None if array is None else array[a:b] for array in arrays] for a, b in pairwise(bounds)]

    def _jobs(self, by_row: Sequence[Array]) -> list[tuple[Any, Callable[[Any], list[Any]]]]:
        pairs = zip(self.parts, self._split(by_row), strict=True)
        return [(part.source, partial(_arguments, part.steps, rows)) for part, rows in pairs]

    def _each(self, function: Callable[..., Any], *by_row: Array) -> list[Any]:
        if any(part.is_task for part in self.parts):
            from cellfactor.kernels import _dask

            return _dask.compute(_dask.tasks(function, self._jobs(by_row)))
        return self.device.map(lambda job: function(*job[1](job[0])), self._jobs(by_row))

    def blocks(self) -> Iterator[Block]:
        """Fetch the blocks one at a time."""
        return (replace(self, parts=(part,))._each(lambda block: block)[0] for part in self.parts)

    def reduce(self, function: Callable[..., Parts], *by_row: Array) -> Parts:
        """Call `function(block, *rows)` on each block with its rows of the arrays.

        It returns two lists of arrays: those of the first are stacked over the blocks, and those of the second summed.
        """
        return combine(self.xp, self._each(function, *by_row))

    def reduce_tiles(self, function: Callable[..., Parts], *by_row: Array) -> Parts:
        """Like `reduce`, on small dense tiles: for terms to which the zeros also add."""
        return self.reduce(partial(_reduce_tiles, function), *by_row)

    def map(self, function: Callable[..., Block], *by_row: Array, n_columns: int | None = None) -> Matrix:
        """Replace each block, lazily, by `function(block, *rows)`."""
        parts = [
            replace(part, steps=(*part.steps, partial(_step, function, rows)))
            for part, rows in zip(self.parts, self._split(by_row), strict=True)
        ]
        return replace(self, parts=tuple(parts), n_columns=self.n_columns if n_columns is None else n_columns)

    def persist(self) -> Matrix:
        """Carry out the lazy changes and keep the result, for a matrix that many passes will read.

        On a cluster the blocks stay with the workers. Otherwise, what comes from outside is kept up to a fixed size,
        and the rest is read again for each pass.
        """
        if not any(part.outside for part in self.parts):
            return self.gather()
        if any(part.is_task for part in self.parts):
            from cellfactor.kernels import _dask

            if _dask.on_cluster():
                kept = _dask.keep(_dask.tasks(lambda block: block, self._jobs(())))
                parts = [Part(part.n_rows, task, outside=True) for part, task in zip(self.parts, kept, strict=True)]
                return replace(self, parts=tuple(parts))
        sizes = []

        def keep_if_room(block: Block) -> Part | None:
            sizes.append(len(block.data))
            return Part.of_block(block) if sum(sizes) <= KEPT_FROM_OUTSIDE else None

        kept = self._each(keep_if_room)
        return replace(self, parts=tuple(new or old for new, old in zip(kept, self.parts, strict=True)))

    def gather(self) -> Matrix:
        """Carry out the lazy changes and keep the result in this process, wherever it came from."""
        if all(isinstance(part.source, Block) and not part.steps for part in self.parts):
            return self
        return replace(self, parts=tuple(self._each(Part.of_block)))

    def rejoined(self) -> Matrix:
        """Gather a small matrix that was cut from a large one, and join its many small blocks."""
        gathered = self.gather()
        blocks, xp = list(gathered.blocks()), self.xp
        if len(blocks) <= (count := self.device.count_blocks(sum(len(block.data) for block in blocks))):
            return gathered
        parts = []
        for numbers in np.array_split(np.arange(len(blocks)), count):
            group = [blocks[number] for number in numbers]
            data, indices = (xp.concatenate([getattr(block, name) for block in group]) for name in ("data", "indices"))
            lengths = xp.concatenate([xp.zeros(1, np.int32), *(xp.diff(block.indptr) for block in group)])
            parts.append(Part.of_block(self.device.block(data, indices, xp.cumsum(lengths), self.n_columns)))
        return replace(self, parts=tuple(parts))

    def stack(self, other: Matrix) -> Matrix:
        """Put the rows of `other` below these."""
        return replace(self, parts=self.parts + other.parts)

    def sweep(
        self,
        term: Term,
        scores: Array,
        loadings: Array,
        *,
        rows: bool = False,
        columns: bool = False,
        losses: bool = False,
    ) -> Sweep:
        """Pass once over the stored values; see `Term` and `Sweep`."""
        # The kernels do not check bounds.
        if (scores is not None and len(scores) != self.shape[0]) or (
            loadings is not None and len(loadings) != self.n_columns
        ):
            raise ValueError("The factors do not match the shape of the matrix.")
        function = partial(_sweep, term=term, loadings=loadings, rows=rows, columns=columns, losses=losses)
        (by_row,), (by_column, loss) = self.reduce(function, scores)
        return Sweep(by_row, by_column, loss)

    def dot(self, loadings: Array) -> Array:
        """Return `X @ loadings`."""
        return self.sweep(Term.VALUE, None, loadings, rows=True).rows

    def tdot(self, scores: Array) -> Array:
        """Return `X.T @ scores`."""
        return self.sweep(Term.VALUE, scores, None, columns=True).columns

    def row_sums(self) -> Array:
        """Sum each row."""
        return self.dot(self.xp.ones((self.n_columns, 1), np.float32))[:, 0]

    def column_sums(self) -> Array:
        """Sum each column."""
        return self.tdot(self.xp.ones((self.shape[0], 1), np.float32))[:, 0]

    def group_sums(self, groups: Array, n_groups: int) -> Array:
        """Sum the rows of each group, as groups by columns."""

        def sums(block: Block, own: Array) -> Parts:
            members = (own[:, None] == block.device.xp.arange(n_groups)).astype(np.float32)
            return _sweep(block, members, term=Term.VALUE, loadings=None, rows=False, columns=True, losses=False)

        return self.device.floats(self.reduce(sums, groups)[1][0].T)

    def scale_groups(self, groups: Array, scales: Array) -> Matrix:
        """Multiply each value by `scales[group of its row, its column]`."""

        def scale(block: Block, own: Array) -> Block:
            numbers = block.device.rescale(block.with_values(block.device.xp.ones_like(block.data)), own)
            return block.with_values(block.data * scales[numbers.astype(np.int32), block.indices])

        return self.map(scale, groups)

    def map_values(self, function: Callable[[Array], Array]) -> Matrix:
        """Apply an elementwise function that leaves zero at zero. Use NumPy's: Dask cannot send CuPy's."""
        return self.map(lambda block: block.with_values(function(block.data)))

    def scale_rows(self, scales: Array) -> Matrix:
        """Multiply each row by its scale."""
        return self.map(lambda block, rows: block.with_values(block.device.rescale(block, rows)), scales)

    def scale_columns(self, scales: Array) -> Matrix:
        """Multiply each column by its scale."""
        scales = self.device.floats(scales)
        return self.map(lambda block: block.with_values(block.data * scales.take(block.indices)))

    def take_columns(self, columns: NDArray[np.integer]) -> Matrix:
        """Keep these distinct columns, in this order. A negative one gives a column of zeros."""
        places = np.full(self.n_columns, -1, np.int32)
        places[columns[columns >= 0]] = np.flatnonzero(columns >= 0)
        return self._move_columns(places, len(columns))

    def merge_columns(self, groups: NDArray[np.integer]) -> Matrix:
        """Sum the columns that have the same group number."""
        return self._move_columns(groups, int(groups.max()) + 1).map(lambda block: block.device.merge_repeats(block))

    def _move_columns(self, places: NDArray[np.integer], count: int) -> Matrix:
        moved = self.xp.asarray(places, dtype=np.int32)
        return self.map(lambda block: block.device.take_columns(block, moved, count), n_columns=count)

    def take_rows(self, keep: NDArray[np.bool_]) -> Matrix:
        """Keep the rows where `keep` is true, in their order."""
        if keep.all():
            return self
        parts = [
            part
            if mask.all()
            else replace(part, n_rows=int(mask.sum()), steps=(*part.steps, partial(_take_rows, mask)))
            for part, (mask,) in zip(self.parts, self._split([keep]), strict=True)
            if mask.any()
        ]
        return replace(self, parts=tuple(parts))

    def to_scipy(self) -> sparse.csr_matrix:
        """Gather the blocks on the host."""
        return sparse.vstack(self._each(block_to_scipy), format="csr")


def block_to_scipy(block: Block) -> sparse.csr_matrix:
    """Return a block on the host."""
    arrays = tuple(block.device.to_host(array) for array in (block.data, block.indices, block.indptr))
    return sparse.csr_matrix(arrays, shape=(block.n_rows, block.n_columns))


def combine(xp: Any, results: Sequence[Parts]) -> Parts:
    """Stack and sum the results of blocks, always in the same order so that a run can be repeated exactly."""
    if len(results) == 1:
        return results[0]
    stacked, summed = (zip(*side, strict=True) for side in zip(*results, strict=True))
    return (
        [None if pieces[0] is None else xp.concatenate(pieces) for pieces in stacked],
        [None if pieces[0] is None else reduce(operator.add, pieces) for pieces in summed],
    )


def _step(function: Callable[..., Block], rows: Sequence[Array], block: Block) -> Block:
    return function(block, *rows)


def _take_rows(keep: NDArray[np.bool_], block: Block) -> Block:
    xp = block.device.xp
    rows = xp.asarray(np.flatnonzero(keep))
    starts = block.indptr[rows]
    indptr = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(block.indptr[rows + 1] - starts)])
    n_kept = int(indptr[-1])
    if n_kept == len(block.data):  # only empty rows go
        return block.device.block(block.data, block.indices, indptr, block.n_columns)
    # Each place is one after the last, but for the jump at the start of a row.
    filled = xp.flatnonzero(xp.diff(indptr))
    places, offsets = xp.ones(n_kept, np.intp), (starts - indptr[:-1])[filled]
    places[indptr[filled]] += xp.diff(offsets, prepend=1)
    xp.cumsum(places, out=places)
    return block.device.block(block.data.take(places), block.indices.take(places), indptr, block.n_columns)


def _sweep(block: Block, scores: Array, *, term: Term, loadings: Array, **wanted: bool) -> Parts:
    if block.full and term != Term.FITTED:
        return _reduce_tiles(partial(_sweep_tile, block.device, term, loadings, **wanted), block, scores)
    result = block.device.sweep(block, term, scores, loadings, **wanted)
    return (result.rows,), (result.columns, result.loss)


def _sweep_tile(
    device: Device, term: Term, loadings: Array, tile: Array, scores: Array, *, rows: bool, columns: bool, losses: bool
) -> Parts:
    weights, loss = tile, None
    if term == Term.RATIO:
        # The Gamma-Poisson weights are the Poisson ratio when the shape is next to nothing.
        weights = scores @ loadings.T
        loss = device.damp(tile, weights, device.xp.full(len(loadings), TINY, np.float32))
    return [weights @ loadings if rows else None], [weights.T @ scores if columns else None, loss if losses else None]


def _reduce_tiles(function: Callable[..., Parts], block: Block, *by_row: Array) -> Parts:
    stacked: list[Parts] = []
    summed: Sequence[Array] = ()
    for rows, tile in block.tiles(block.n_columns):
        own, shared = function(tile, *(None if array is None else array[rows] for array in by_row))
        stacked.append((own, ()))
        summed = combine(block.device.xp, [((), summed), ((), shared)])[1] if summed else shared
    return combine(block.device.xp, stacked)[0], summed
