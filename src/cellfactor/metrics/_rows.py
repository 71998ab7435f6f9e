"""Pairs the rows of a truth with those of a result."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd


def aligned(truth: Any, other: Any, argument: str) -> Any:
    """Put a table or series in the order of the truth's index. Without shared row names, rows pair by position."""
    if not (isinstance(truth, pd.Series | pd.DataFrame) and isinstance(other, pd.Series | pd.DataFrame)):
        return other
    ours, theirs = truth.index.astype(str), other.index.astype(str)
    if ours.equals(theirs) or not (shared := ours.isin(theirs)).any():
        return other
    if not (shared.all() and theirs.is_unique):
        raise ValueError(
            f"`{argument}` lacks or repeats some of the row names of `truth`. Pass the same cells or spots in both, "
            "or plain arrays to pair them by position."
        )
    return other.iloc[theirs.get_indexer(ours)]


def paired_columns(truth: Any, other: Any, argument: str) -> tuple[pd.Series, pd.Series]:
    """Return two labellings of the same cells, in the same order."""
    other = aligned(truth, other, argument)
    if np.ndim(truth) != 1 or np.shape(truth) != np.shape(other):
        raise ValueError(
            f"`truth` has shape {np.shape(truth)} and `{argument}` {np.shape(other)}. "
            "Pass one value for each cell in both, such as two columns of `adata.obs`."
        )
    return pd.Series(truth), pd.Series(other)


def check_labelled(known: np.ndarray) -> None:
    """Refuse a truth with nothing to score."""
    if not known.any():
        raise ValueError("Every true label is missing or 'Unknown'. Pass labels for at least some of the cells.")
