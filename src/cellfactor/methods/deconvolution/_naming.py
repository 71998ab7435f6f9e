"""Matches free factors to named types, by their loadings."""

from __future__ import annotations

from itertools import chain, count
from typing import TYPE_CHECKING

import numpy as np

from cellfactor._names import UNKNOWN, column_name, type_key
from cellfactor.geometry import TRANSCRIPTOME, marker_scores, shares_of
from cellfactor.kernels import TINY
from cellfactor.methods.deconvolution._reference import Types

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.methods import Evidence

MIN_SCORE = 0.4
_DECOYS = 50


def match_scores(loadings: Floats, evidence: Evidence) -> NDArray[np.float64]:
    """Return factors by types: the mean over the kinds of evidence that know each type."""
    n_types, fitted = len(evidence.types), loadings.any(axis=1)
    totals, votes = np.zeros((loadings.shape[1], n_types)), np.zeros(n_types)
    if evidence.markers is not None:
        known = (evidence.markers[fitted] > 0).any(axis=0)
        totals[:, known] += _marker_scores(loadings, evidence.markers, evidence.n_absent)[:, known]
        votes += known
    if evidence.reference is not None:
        shared = np.flatnonzero(fitted & (evidence.reference.columns >= 0))
        if not len(shared):
            raise ValueError("The reference has none of the genes in the fit. Pass one with all of its genes.")
        reference = Types.of(evidence.reference, shared)
        if len(reference.places) < 2:
            raise ValueError("The reference has fewer than two types to compare. Pass one with more, or only markers.")
        totals[:, reference.places] += _reference_scores(loadings[shared], reference.profiles)
        votes[reference.places] += 1
    return totals / np.maximum(votes, 1)


def _marker_scores(loadings: Floats, markers: Floats, n_absent: Floats) -> Floats:
    """Count as half off a marker that the fit left out, since it was silent or hardly varied."""
    fitted, n_factors = loadings.any(axis=1), loadings.shape[1]
    depth = np.sqrt(fitted.sum() * min(len(loadings), TRANSCRIPTOME))  # between their number's share and all counts
    n_missing = (markers[~fitted] > 0).sum(axis=0) + n_absent * (len(loadings) >= TRANSCRIPTOME)
    levels = loadings[fitted] / (loadings.sum(axis=0) + TINY) * depth
    # Some genes of no list make one more, which shows how much of any list a factor has on by chance.
    lists, unlisted = np.pad(markers[fitted], [(0, 0), (0, 1)]), np.flatnonzero(~markers[fitted].any(axis=1))
    lists[unlisted[:: len(unlisted) // _DECOYS + 1], -1] = 1
    scores = marker_scores(levels, np.full(n_factors, 1 / n_factors), lists, np.append(n_missing, 0) / 2)
    # Every gene peaks in some factor, so among many factors most of one marker is luck.
    strength = scores._replace(excess=scores.excess - min(n_factors / 40, 0.75) / scores.lengths).strength[:, :-1]
    # A factor that has a list far less than another does is more likely that type's neighbour or relative.
    return np.tanh(strength * (strength / strength.max(axis=0).clip(TINY)).clip(0, 1) ** 2)


def _reference_scores(loadings: Floats, signatures: Floats) -> Floats:
    profiles = [values / (values.sum(axis=0) + TINY) for values in (loadings, signatures)]
    # A gene's shares are as reliable as the side that measures it worse.
    weights = np.sqrt(np.minimum(profiles[0].mean(axis=1), profiles[1].mean(axis=1)))
    axes = []
    for profile in profiles:
        shares = shares_of(profile)
        centred = (shares - np.average(shares, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
        axes.append(centred / (np.linalg.norm(centred, axis=0) + TINY))
    return axes[0].T @ axes[1]


def matched_names(factors: list[str], types: list[str], scores: NDArray[np.float64]) -> list[str]:
    """Give each factor its best type's name, numbered where several share one, or else leave it its own."""

    def spelling(name: str) -> str:
        return type_key(column_name(name))

    best, names = np.where(np.equal(factors, UNKNOWN), -1, scores.max(axis=1)), list(factors)
    taken = {spelling(name) for name, score in zip(factors, best, strict=True) if score < MIN_SCORE}
    reserved = set(map(spelling, types))  # a second "T" must not pass for the type "T_2"
    for at in np.argsort(-best, kind="stable")[: (best >= MIN_SCORE).sum()]:
        stem = types[scores[at].argmax()]
        numbered = (f"{stem}_{number}" for number in count(2) if spelling(f"{stem}_{number}") not in reserved)
        names[at] = next(name for name in chain([stem], numbered) if spelling(name) not in taken)
        taken.add(spelling(names[at]))
    return names
