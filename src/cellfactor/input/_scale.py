"""Tells counts from normalised, logged and scaled values."""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.kernels import summarize

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import NDArray

    from cellfactor.kernels import Matrix, Summary

_LARGEST_LOG = 20.0  # log2 of a million: no logged value is larger
_SAMPLE_ROWS = 200


class Scale(Enum):
    """What a matrix holds, in the words of a message."""

    COUNTS = "holds counts"
    NORMALIZED = "holds normalised values"
    LOGGED = "holds logged values"
    SCALED = "holds scaled values"
    ABSENT = "is empty"

    def serves(self, needs_counts: bool) -> bool:
        """Whether a model can take such values."""
        return self in {Scale.COUNTS, Scale.NORMALIZED} or (self is Scale.LOGGED and not needs_counts)


def recorded_base(adata: AnnData) -> float | None:
    """Return the base that `scanpy.pp.log1p` noted, which may be of another layer."""
    return adata.uns["log1p"].get("base") or np.e if "log1p" in adata.uns else None


def scale_of(matrix: Matrix, recorded: float | None, *, maybe_scaled: bool = False) -> Scale:
    """Judge a matrix by its first rows. If it is `maybe_scaled`, it must be seen to come from counts."""
    matrix = _head(matrix).gather()
    summary = summarize(matrix)
    if not summary.smallest >= 0:
        return Scale.SCALED
    if summary.whole:
        return Scale.COUNTS
    rows, base = _rows(matrix), log_base(matrix, summary, recorded)
    if len(rows) > 1 and not _were_counts(rows, base):
        return Scale.SCALED if maybe_scaled else Scale.COUNTS if base is None else Scale.LOGGED
    return Scale.NORMALIZED if base is None else Scale.LOGGED


def log_base(matrix: Matrix, summary: Summary, recorded: float | None) -> float | None:
    """Return the base of the logarithm that the values went through, or `None` for counts, CPM and TPM."""
    if summary.whole or summary.largest > _LARGEST_LOG:
        return None
    rows = _rows(_head(matrix))
    if len(rows) < 2:
        return recorded or np.e
    for base in (None, recorded or np.e, 2.0, 10.0):
        if _were_counts(rows, base):
            return base
    # What is left was fractional before any logarithm. Counts this small are mostly ones.
    return None if recorded is None and np.median(np.concatenate(rows)) < 1.5 else recorded or np.e


def _head(matrix: Matrix) -> Matrix:
    return matrix.take_rows(np.arange(matrix.shape[0]) < _SAMPLE_ROWS)


def _rows(matrix: Matrix) -> list[NDArray[np.float64]]:
    sample = matrix.to_scipy()
    rows = [row[row > 0].astype(np.float64) for row in np.split(sample.data, sample.indptr[1:-1])]
    return [row for row in rows if len(row) and row.min() < row.max()]


def _were_counts(rows: list[NDArray[np.float64]], base: float | None) -> bool:
    """Whether, with any logarithm undone, the rows have one total, or each is a multiple of whole numbers."""
    rows = rows if base is None else [base**row - 1 for row in rows]
    if np.std(np.log([row.sum() for row in rows])) < 0.01:
        return True
    multiples = np.concatenate([(row / row.min())[row > row.min()] for row in rows])
    return bool(np.mean(np.abs(multiples - np.maximum(np.rint(multiples), 2)) < 0.02) > 0.8)
