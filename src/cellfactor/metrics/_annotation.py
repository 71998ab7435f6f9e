"""How well predicted cell types, and the confidence in them, agree with known labels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from sklearn.metrics import accuracy_score, f1_score

from cellfactor.input import TypeNames
from cellfactor.metrics._rows import aligned, check_labelled, paired_columns

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


def annotation_scores(truth: ArrayLike, predicted: ArrayLike) -> dict[str, float]:
    """Score predicted cell types against known labels.

    Parameters
    ----------
    truth
        Each cell's label. Cells whose label is missing or ``"Unknown"`` are not scored.
    predicted
        Each cell's predicted type, paired by index if both have one. A missing one or ``"Unknown"`` is wrong. As in
        the tools, a name need not have the truth's letter case or spacing.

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
    chances = np.asarray(aligned(truth, confidence, "confidence"), float)
    if chances.shape != known.shape or not ((chances[known] >= 0) & (chances[known] <= 1)).all():
        raise ValueError("`confidence` must be a number from 0 to 1 for each cell, such as obs['anmf_confidence'].")
    if n_bins < 1:
        raise ValueError(f"n_bins={n_bins} leaves no bin. Pass at least 1.")
    chances = chances[known]
    bins = np.minimum(chances * n_bins, n_bins - 1).astype(int)
    return float(np.abs(np.bincount(bins, chances - (types == calls))).sum() / len(bins))


def _scored(truth: ArrayLike, predicted: ArrayLike) -> tuple[NDArray[np.bool_], NDArray[np.intp], NDArray[np.intp]]:
    """Flag the cells that have a true label, and number their true and predicted types alike."""
    names = TypeNames()
    types, calls = map(names.add_labels, paired_columns(truth, predicted, "predicted"))
    check_labelled(known := types >= 0)
    return known, types[known], calls[known]
