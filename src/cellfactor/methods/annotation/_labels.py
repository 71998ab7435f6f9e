"""What the user's own labels say about each population."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import group_means
from cellfactor.methods.annotation._atlas import TOLERANCE
from cellfactor.methods.annotation._discriminant import TEMPER, gaussian_classes, normalize_logits
from cellfactor.methods.annotation._naming import Match
from cellfactor.methods.annotation._profiles import compare_profiles

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.methods.annotation._populations import Populations


def match_labels(
    populations: Populations,
    batches: NDArray[np.intp],
    points: Floats,
    signal: Floats,
    labels: NDArray[np.intp],
    n_types: int,
) -> Match:
    """Count each population's labelled cells as votes, and give the likeness of its other cells one vote more."""
    examples, labelled = labels[:, None] == np.arange(n_types), labels >= 0
    knows = examples.any(axis=0)
    examples = examples[:, knows].astype(np.float32)
    gaussians = gaussian_classes(points[labelled], examples[labelled], signal)[0]
    guesses = normalize_logits(TEMPER * (gaussians(points) + np.log(examples.sum(axis=0))))[0]
    likeness = group_means(np.where(labelled[:, None], examples, guesses), populations.members)
    votes = group_means(examples, populations.members) * populations.sizes[:, None]

    # A few cells are too noisy a profile, so a type's is that of the populations in which they lie.
    known = populations.pooled(votes.T / np.sqrt(populations.sizes))
    everything = np.ones(populations.counts.shape[1], bool)
    named = compare_profiles(populations, everything, known, batches).named(populations, TOLERANCE)
    n_votes, shares = votes.sum(axis=1), np.zeros((len(votes), n_types))
    # Half of that vote is spread evenly: few labels miss much of a type's variety.
    shares[:, knows] = (votes + named[:, None] * (likeness + 1 / knows.sum()) / 2) / (n_votes + named)[:, None]
    return Match(shares, 1 - (1 - named) / (1 + n_votes) ** 2, knows)
