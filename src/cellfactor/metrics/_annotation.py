"""How well predicted cell types, and the confidence in them, agree with known labels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, f1_score

from cellfactor._names import UNKNOWN, type_key
from cellfactor.markers import as_text

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


def annotation_scores(truth: ArrayLike, predicted: ArrayLike) -> dict[str, float]:
    """Score predicted cell types against known labels.

    Parameters
    ----------
    truth
        Each cell's label. Cells whose label is missing or ``"Unknown"`` are not scored.
    predicted
        Each cell's predicted type, in the same order. A missing one or ``"Unknown"`` is wrong. As in the tools, names
        that differ only in letter case or spacing are one type.

    Returns
    -------
    ``"accuracy"``, and ``"weighted_f1"``: the mean of the types' F1 scores, weighted by their true sizes.

    Examples
    --------
    >>> cf.metrics.annotation_scores(["B", "B", "T", "T"], ["B", "B", "T", "Unknown"])["accuracy"]
    0.75
    """
    _, types, calls = _scored(truth, predicted)
    return {
        "accuracy": float(accuracy_score(types, calls)),
        "weighted_f1": float(f1_score(types, calls, average="weighted", zero_division=0)),
    }


def calibration_error(truth: ArrayLike, predicted: ArrayLike, confidence: ArrayLike, *, n_bins: int = 10) -> float:
    """Measure how far confidence is from the share of right calls (the expected calibration error).

    Parameters
    ----------
    truth, predicted
        As for :func:`annotation_scores`.
    confidence
        Each call's chance of being right, from 0 to 1.
    n_bins
        The number of equally wide bins of confidence.

    Returns
    -------
    The gap between a bin's mean confidence and its accuracy, averaged over cells: 0 at best and 1 at worst.

    Examples
    --------
    >>> cf.metrics.calibration_error(["B", "B", "T", "T"], ["B", "B", "T", "B"], [1, 1, 1, 1])
    0.25
    """
    known, types, calls = _scored(truth, predicted)
    chances = np.asarray(confidence, float)
    if chances.shape != known.shape or not ((chances[known] >= 0) & (chances[known] <= 1)).all():
        raise ValueError("`confidence` must be a number from 0 to 1 for each cell, such as obs['anmf_confidence'].")
    if n_bins < 1:
        raise ValueError(f"n_bins={n_bins} leaves no bin. Pass at least 1.")
    chances = chances[known]
    bins = np.minimum(chances * n_bins, n_bins - 1).astype(int)
    return float(np.abs(np.bincount(bins, chances - (types == calls))).sum() / len(bins))


def _scored(truth: ArrayLike, predicted: ArrayLike) -> tuple[NDArray[np.bool_], NDArray[np.intp], NDArray[np.intp]]:
    """Flag the cells that have a true label, and number their true and predicted types alike."""
    if np.ndim(truth) != 1 or np.shape(truth) != np.shape(predicted):
        raise ValueError(
            f"`truth` has shape {np.shape(truth)} and `predicted` {np.shape(predicted)}. "
            "Pass one value for each cell in both, such as two columns of `adata.obs`."
        )
    names = as_text(pd.Series(np.concatenate([np.asarray(truth, object), np.asarray(predicted, object)])))
    keys = names.map({name: type_key(name) for name in names.unique()})
    types, calls = np.split(pd.factorize(keys.mask(keys.isin(["", "nan", type_key(UNKNOWN)])))[0], 2)
    known = types >= 0
    if not known.any():
        raise ValueError("Every true label is missing or 'Unknown'. Pass labels for at least some of the cells.")
    return known, types[known], calls[known]
