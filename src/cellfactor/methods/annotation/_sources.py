"""What labels and a reference say about each cell, on one scale."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import KEPT_MEAN, POPULATION_STEPS, Cosines, TypeScores, unit_rows
from cellfactor.kernels import CPU, nearest

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Neighborhoods
    from cellfactor.methods.annotation._reference import Profiles

_VOTES = 2.0  # votes differ far less between close types than cosines do
_FAR = 0.7  # a cosine to the nearest labelled cell, against the typical one
_WEAK_BESIDE_PEERS = 0.67  # of the best population of the same type


def reference_scores(cells: Neighborhoods, reference: Profiles) -> TypeScores:
    """Match each neighbourhood to the reference's types, standardising the reference as if it had the same mix."""
    seen, scales = reference.informative, 1 / cells.spreads
    shape = reference.means[seen] - reference.means[seen].mean(axis=0)
    plain = np.zeros_like(reference.means)
    plain[seen] = unit_rows(shape.T).T
    closest = cells.smooth(cells.dot(plain * cells.spreads[:, None])).argmax(axis=1)
    for _ in range(4):
        mix = (np.bincount(closest, minlength=len(reference.types)) / len(closest)).astype(np.float32)
        profiles = reference.means / reference.spreads(mix)[:, None]
        mean, balanced, own_mean = profiles @ mix, profiles.mean(axis=1), cells.means * scales
        depth = own_mean[seen].sum() / max(mean[seen].sum(), 1e-12)
        if len(mix) == 1:  # a lone type has only the sample to stand out from
            mean = balanced = own_mean / depth
        signatures = (profiles - ((1 - KEPT_MEAN) * mean + KEPT_MEAN * balanced)[:, None]) * seen[:, None]
        # Directions in which the reference's cells vary within a type say little about the type.
        weights = signatures - reference.nuisance @ (reference.nuisance.T @ signatures)
        weights /= np.sqrt(np.maximum((weights * signatures).sum(axis=0), 1e-12))
        centre = ((1 - KEPT_MEAN) * own_mean + KEPT_MEAN * depth * balanced) * cells.spreads
        match = Cosines(cells, seen * scales, centre, weights)
        closest = match.cosines.argmax(axis=1)
    return match.scores(reference.types, _WEAK_BESIDE_PEERS)


def label_scores(cells: Neighborhoods, labels: NDArray[np.intp]) -> TypeScores:
    """Regress the labels on the principal components, and see how near each cell is to any labelled one."""
    known = labels >= 0
    types = np.unique(labels[known])
    directions = unit_rows(cells.smooth(unit_rows(cells.aligned)))
    features = np.column_stack([directions, np.ones(len(directions))])
    gram = features[known].T @ features[known] + 0.3 * np.eye(features.shape[1])
    votes = features @ np.linalg.solve(gram, features[known].T @ (labels[known, None] == types))
    nearness = 1 - nearest(CPU, directions, directions[known], 1)[1][:, 0] ** 2 / 2
    nearness /= max(float(np.median(nearness)), 0.9)  # with few labels, the typical cell is far from all
    support = cells.smooth(nearness, POPULATION_STEPS) / _FAR - 1
    # Far from every labelled cell, as in a condition that has none, the labels have next to no say.
    say = np.clip(support / (1 / _FAR - 1), 0.05, 1)
    matches = say[:, None] * (votes - votes.max(axis=1, keepdims=True)) * _VOTES
    return TypeScores(types, matches.astype(np.float32), support, -support.clip(0) / 2)
