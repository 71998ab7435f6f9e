"""Finds the populations that no evidence names."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import farthest_points, unit_rows

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats, Neighborhoods

_MOST_POPULATIONS = 12
_TELLING_GENES = 15
_DOUBTFUL = 0.3  # support
_NO_MATCH = -0.35  # support
_NEAR = 0.6  # cosine
_LOST = 0.65  # of the log-normalised level of the closest type's telling genes


def unknown_populations(cells: Neighborhoods, support: Floats, best: NDArray[np.intp]) -> Floats:
    """Return cells by unknown populations, given each cell's support and its best type.

    Poorly explained cells are often a state of a named type: stressed, stimulated or shallow. A state keeps much of
    that type's own genes, so a population that matches at all is unknown only if it has lost them.
    """
    unexplained = support < 0
    if not unexplained.any():
        return np.zeros((len(best), 0), np.float32)
    directions = unit_rows(cells.smooth(unit_rows(cells.aligned), 3))
    leaders = directions[unexplained][farthest_points(directions[unexplained], _MOST_POPULATIONS)]
    leaders = leaders[np.triu(leaders @ leaders.T, 1).max(axis=0) < 0.5]
    nearest = (directions @ leaders.T).argmax(axis=1)
    centres = unit_rows(np.eye(len(leaders), dtype=np.float32)[nearest[unexplained]].T @ directions[unexplained])
    # A population on the threshold should not be cut in two, so it takes in its weakly supported neighbours.
    nearness = directions @ centres.T
    unexplained |= (support < _DOUBTFUL) & (nearness.max(axis=1) > _NEAR)
    groups = np.where(unexplained, -1 - nearness.argmax(axis=1), best)
    kinds = np.unique(groups)
    members = (groups[:, None] == kinds).astype(np.float32)
    if unexplained.all():
        return members
    profiles = (cells.profiles(members) * cells.spreads[:, None]).T
    unknown = [
        np.median(support[groups == kind]) < _NO_MATCH or _is_other_type(own, profiles[kinds >= 0])
        for kind, own in zip(kinds[kinds < 0], profiles[kinds < 0], strict=True)
    ]
    return members[:, np.flatnonzero(unknown)]


def _is_other_type(profile: Floats, named: Floats) -> bool:
    named = named * (profile.sum() / np.maximum(named.sum(axis=1, keepdims=True), 1e-12))
    closest = named[((named - profile) ** 2).sum(axis=1).argmin()]
    # A small panel has only a few genes for each type.
    telling = np.argsort(profile - closest)[: min(_TELLING_GENES, max(1, len(profile) // 25))]
    return bool(profile[telling].sum() < (1 - _LOST) * closest[telling].sum())
