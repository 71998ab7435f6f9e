"""The kernel interface: what a device must supply for every solver to run on it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

    from numpy.typing import NDArray

Array: TypeAlias = Any
"""An array on some device."""

MAX_FACTORS = 512
"""The most factors in a fit. A GPU keeps a row's factors in registers."""

TINY = 1e-20
"""Added to a fitted count before dividing by it."""


class Term(IntEnum):
    """The weight that a sweep gives a stored value `x` whose fitted value is `m`, and the loss that goes with it."""

    VALUE = 0
    """`x`, for plain products; no loss."""
    RATIO = 1
    """`x / m`, with the loss `x log(x / m)`."""
    FITTED = 2
    """`m`, with the loss `(x - m)²`."""


class Sweep(NamedTuple):
    """What one pass over a matrix gives, `F` being its weights. Parts that were not asked for are `None`."""

    rows: Array
    """`F @ loadings`."""
    columns: Array
    """`F.T @ scores`."""
    loss: Array
    """The sum of the losses, in float64."""


@dataclass(frozen=True)
class Block:
    """Some rows of a matrix on one device: CSR with float32 values and int32 indices, in any order within a row."""

    device: Device
    data: Array
    indices: Array
    indptr: Array
    n_columns: int
    full: bool = False
    """Whether every entry is stored, in order, so that the values are also a dense array."""
    layouts: dict[str, Any] = field(default_factory=dict, init=False, repr=False)
    """Other layouts of the same values, which a device may build once and keep."""

    def __sizeof__(self) -> int:
        # Dask places and spills by this.
        return int(self.data.nbytes + self.indices.nbytes + self.indptr.nbytes)

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.indptr) - 1

    def with_values(self, data: Array) -> Block:
        """Return a block with the same pattern and other values."""
        return replace(self, data=data)

    def row_sums(self) -> Array:
        """Sum each row."""
        ones = self.device.xp.ones((self.n_columns, 1), np.float32)
        return self.device.sweep(self, Term.VALUE, None, ones, rows=True, columns=False, losses=False).rows[:, 0]

    def tiles(self, width: int) -> Iterator[tuple[slice, Array]]:
        """Yield the rows as dense tiles, few enough that `width` values for each stay in the device's cache."""
        step = self.device.tile_rows(width)
        for start in range(0, self.n_rows, step):
            rows = slice(start, min(start + step, self.n_rows))
            yield rows, self.data.reshape(self.n_rows, -1)[rows] if self.full else self.device.densify(self, rows)


class Device(ABC):
    """A place to compute: an array namespace, and the few operations that the namespace lacks or does slowly."""

    name: str
    """What the `device` argument calls it."""
    tile_entries: int
    """The size of a dense tile."""
    sync_every: int
    """The iterations between two looks at the loss from the host."""
    short_list: int
    """The most neighbours that `smallest_few` finds."""

    @property
    @abstractmethod
    def xp(self) -> Any:
        """The array namespace."""

    @abstractmethod
    def to_host(self, array: Array) -> NDArray[Any]:
        """Return an array as NumPy's."""

    @abstractmethod
    def count_blocks(self, n_stored: int) -> int:
        """Say into how many blocks to split this many stored values."""

    @abstractmethod
    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Apply a function to each item, in parallel where that helps."""

    @abstractmethod
    def choose(self, condition: Array, if_true: Array, if_false: Array) -> Array:
        """Pick one of two arrays by a scalar that lives on the device, without waiting for it."""

    @abstractmethod
    def sweep(
        self, block: Block, term: Term, scores: Array, loadings: Array, *, rows: bool, columns: bool, losses: bool
    ) -> Sweep:
        """Pass once over the stored values. `Term.VALUE` needs only the factor that it multiplies by."""

    @abstractmethod
    def descend(self, factor: Array, gram: Array, target: Array, ridge: Array, n_sweeps: int) -> Array:
        """Lower `f G f / 2 + r |f|² / 2 - t f` over each row `f >= 0` by coordinate descent; `ridge` is by row."""

    @abstractmethod
    def damp(self, counts: Array, fitted: Array, shapes: Array) -> Array:
        """Overwrite a tile of fitted values `m` by `t = (x + θ) / (m + θ)`, and sum `(x + θ) log t` in float64."""

    @abstractmethod
    def rescale(self, block: Block, by_row: Array) -> Array:
        """Return the stored values, each times its row's scale."""

    @abstractmethod
    def take_columns(self, block: Block, places: Array, n_columns: int) -> Block:
        """Move column `j` to `places[j]`, and drop it where that is negative."""

    @abstractmethod
    def merge_repeats(self, block: Block) -> Block:
        """Sum the values that share a row and a column. Where none do, this may return the block itself."""

    @abstractmethod
    def densify(self, block: Block, rows: slice) -> Array:
        """Return some rows as a dense array."""

    @abstractmethod
    def smallest_few(self, products: Array, offsets: Array, count: int) -> tuple[Array, Array]:
        """Do the work of `smallest` by insertion, for a `count` up to `short_list`."""

    def smallest(self, products: Array, offsets: Array, count: int) -> tuple[Array, Array]:
        """Find the `count` smallest of `offsets - products` in each row: their columns and values, ascending."""
        if count <= self.short_list:
            return self.smallest_few(products, offsets, count)
        xp, values = self.xp, offsets - products
        places = xp.argpartition(values, count - 1, axis=1)[:, :count]
        places = xp.take_along_axis(places, xp.argsort(xp.take_along_axis(values, places, 1), axis=1), 1)
        return places.astype(np.int32), xp.take_along_axis(values, places, 1)

    def has_room(self) -> bool:
        """Say whether one more block may stay in the device's memory."""
        return True

    def tile_rows(self, width: int) -> int:
        """Say how many rows of this width make a tile. Under 32, a matrix product would wait on memory."""
        return max(1, self.tile_entries // (32 * width)) * 32

    def floats(self, array: Any) -> Array:
        """Put an array on this device as C-ordered float32."""
        return self.xp.asarray(array, dtype=self.xp.float32, order="C")

    def block(self, data: Any, indices: Any, indptr: Any, n_columns: int) -> Block:
        """Put CSR arrays on this device, copying only what has another type or place."""
        indices, indptr = (self.xp.asarray(array, dtype=self.xp.int32, order="C") for array in (indices, indptr))
        return Block(self, self.floats(data), indices, indptr, n_columns)
