"""An expression matrix as every method takes it: counts on a device, and the names of its genes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cellfactor.kernels import TINY

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

    from cellfactor.kernels import Array, Matrix

Floats: TypeAlias = NDArray[Any]
"""An array of real numbers on the host."""

TARGET_SUM = 1e4
TRANSCRIPTOME = 10_000  # genes. From this many on, a level is counts per 10,000; a panel's are put on the same scale


def log_of_counts(counts: Array) -> Array:
    """Return `log1p`, to float32's precision near one. NumPy's own is five times slower on most CPUs."""
    logs = counts + 1
    return np.log(logs, out=logs)


@dataclass(frozen=True)
class Expression:
    """Checked values on the scale of counts, without empty cells, and with one column for each distinct gene."""

    counts: Matrix
    totals: Array
    """The sum of each row."""
    genes: pd.Index
    kept: NDArray[np.bool_]
    """Which rows of the object these are."""

    def normalized(self, columns: NDArray[np.integer]) -> Matrix:
        """Return some genes, with all of a cell's genes scaled to 10,000 counts."""
        return self.counts.take_columns(columns).scale_rows(TARGET_SUM / self.totals)

    def logged(self, columns: NDArray[np.integer]) -> Matrix:
        """Return `log1p` of `normalized`."""
        return self.normalized(columns).map_values(log_of_counts)

    def take_rows(self, keep: NDArray[np.bool_]) -> Self:
        """Keep the rows that a mask over these rows picks."""
        totals = self.totals[self.counts.xp.asarray(keep)]
        return replace(self, counts=self.counts.take_rows(keep), totals=totals, kept=self.by_obs(keep, False))

    def persisted(self) -> Self:
        """Carry out the lazy steps, for a sample of the rows that several passes will read."""
        return self if self.kept.mean() > 0.5 else replace(self, counts=self.counts.rejoined())

    def expresses(self, columns: NDArray[np.integer]) -> NDArray[np.bool_]:
        """Flag each row that has counts in these genes."""
        chosen = self.counts.device.floats(np.isin(np.arange(len(self.genes)), columns)[:, None])
        return self.counts.device.to_host(self.counts.dot(chosen))[:, 0] > 0

    def unit_logged(self, columns: NDArray[np.integer]) -> Matrix:
        """Return `log1p` of some genes' counts, with each row scaled to unit length."""
        xp = self.counts.xp
        logged = self.counts.take_columns(columns).map_values(np.log1p).persist()
        return logged.scale_rows(1 / xp.sqrt(logged.map_values(np.square).row_sums() + TINY))

    def by_obs(self, values: ArrayLike, fill: Any = 0) -> NDArray[Any]:
        """Give values for these rows a place among all of the object's."""
        values = np.asarray(values)
        spread = np.full((len(self.kept), *values.shape[1:]), fill, values.dtype)
        spread[self.kept] = values
        return spread
