"""Tells counts from logged values."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.kernels import Matrix, Summary

_LARGEST_LOG = 20.0  # log2 of a million: no logged value is larger
_SAMPLE_ROWS = 200


def log_base(matrix: Matrix, summary: Summary, recorded: float | None) -> float | None:
    """Return the base of the logarithm that the values went through, or `None` for counts, CPM and TPM.

    `recorded` is the base that `scanpy.pp.log1p` noted, which may be of another layer.
    """
    if summary.whole or summary.largest > _LARGEST_LOG:
        return None
    sample = matrix.take_rows(np.arange(matrix.shape[0]) < _SAMPLE_ROWS).to_scipy()
    rows = [row[row > 0].astype(np.float64) for row in np.split(sample.data, sample.indptr[1:-1])]
    rows = [row for row in rows if len(row) and row.min() < row.max()]
    if len(rows) < 2:
        return recorded or np.e
    for base in (None, recorded or np.e, 2.0, 10.0):
        if _were_counts(rows if base is None else [base**row - 1 for row in rows]):
            return base
    # What is left was fractional before any logarithm. Counts this small are mostly ones.
    return None if recorded is None and np.median(np.concatenate(rows)) < 1.5 else recorded or np.e


def _were_counts(rows: list[NDArray[np.float64]]) -> bool:
    """Whether the rows were scaled to one total, or each is a multiple of whole numbers."""
    if np.std(np.log([row.sum() for row in rows])) < 0.01:
        return True
    multiples = np.concatenate([(row / row.min())[row > row.min()] for row in rows])
    return bool(np.mean(np.abs(multiples - np.maximum(np.rint(multiples), 2)) < 0.02) > 0.8)
