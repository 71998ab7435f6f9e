"""Matches free factors to named types, by their loadings."""

from __future__ import annotations

from itertools import chain, count
from typing import TYPE_CHECKING

import numpy as np

from cellfactor._names import column_name, type_key
from cellfactor.kernels import TINY
from cellfactor.methods.deconvolution._signatures import reference_signatures

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.methods import Evidence

MIN_SCORE = 0.4


def match_scores(loadings: Floats, evidence: Evidence) -> NDArray[np.float64]:
    """Return factors by types: the mean over the kinds of evidence that know each type."""
    n_types, fitted = len(evidence.types), loadings.any(axis=1)
    totals, votes = np.zeros((loadings.shape[1], n_types)), np.zeros(n_types)
    if evidence.markers is not None:
        known = (evidence.markers[fitted] > 0).any(axis=0)
        totals[:, known] += _marker_scores(loadings[fitted], evidence.markers[fitted][:, known])
        votes += known
    if evidence.reference is not None:
        shared = np.flatnonzero(fitted & (evidence.reference.columns >= 0))
        if not len(shared):
            raise ValueError("The reference has none of the genes in the fit. Pass one with all of its genes.")
        signatures = reference_signatures(evidence.reference, shared, n_types)
        known = signatures.any(axis=0)
        if known.sum() < 2:
            raise ValueError("The reference has fewer than two types to compare. Pass one with more, or only markers.")
        totals[:, known] += _reference_scores(loadings[shared], signatures[:, known])
        votes += known
    return totals / np.maximum(votes, 1)


def _marker_scores(loadings: Floats, markers: Floats) -> Floats:
    levels = loadings / (loadings.sum(axis=0) + TINY)
    levels /= levels.max(axis=1, keepdims=True) + TINY
    others = (levels.sum(axis=1, keepdims=True) - levels) / max(levels.shape[1] - 1, 1)
    # A marker that several types share says less about each.
    weights = markers / np.maximum((markers > 0).sum(axis=1, keepdims=True), 1)
    return ((levels - others).T @ weights / weights.clip(0).sum(axis=0)).clip(-1, 1)


def _reference_scores(loadings: Floats, signatures: Floats) -> Floats:
    profiles = [values / (values.sum(axis=0) + TINY) for values in (loadings, signatures)]
    # A gene's shares are as reliable as the side that measures it worse.
    weights = np.sqrt(np.minimum(profiles[0].mean(axis=1), profiles[1].mean(axis=1)))
    axes = []
    for profile in profiles:
        shares = profile / (profile.sum(axis=1, keepdims=True) + TINY)
        centred = (shares - np.average(shares, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
        axes.append(centred / (np.linalg.norm(centred, axis=0) + TINY))
    return axes[0].T @ axes[1]


def matched_names(factors: list[str], types: list[str], scores: NDArray[np.float64]) -> list[str]:
    """Give each factor its best type's name, numbered where several share one, or else leave it its own."""

    def spelling(name: str) -> str:
        return type_key(column_name(name))

    best, names = scores.max(axis=1), list(factors)
    taken = {spelling(name) for name, score in zip(factors, best, strict=True) if score < MIN_SCORE}
    reserved = set(map(spelling, types))  # a second "T" must not pass for the type "T_2"
    for at in np.argsort(-best, kind="stable")[: (best >= MIN_SCORE).sum()]:
        stem = types[scores[at].argmax()]
        numbered = (f"{stem}_{number}" for number in count(2) if spelling(f"{stem}_{number}") not in reserved)
        names[at] = next(name for name in chain([stem], numbered) if spelling(name) not in taken)
        taken.add(spelling(names[at]))
    return names
