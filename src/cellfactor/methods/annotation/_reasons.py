"""The genes behind the call of each group of cells."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cellfactor.geometry import fair_rows
from cellfactor.methods.annotation._cells import effective_counts
from cellfactor.methods.annotation._populations import Profiles
from cellfactor.methods.annotation._profiles import own_genes

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Expression
    from cellfactor.methods.annotation._default import PopulationModel

_CELLS_A_GROUP = 2000  # more would not change a profile
_OWN_GENES = 10  # that stand in for the markers of a type without any
_ON = 0.25  # how far a marker must be on to support its type
_FOLD = 4.0  # a level this far from the known one is missing, or unexplained


class Reasons(NamedTuple):
    """Places among the model's genes, the most telling first."""

    supporting: NDArray[np.intp]
    missing: NDArray[np.intp]
    unexplained: NDArray[np.intp]


def find_reasons(
    model: PopulationModel,
    cells: Expression,
    groups: NDArray[np.intp],
    calls: NDArray[np.intp],
    rivals: NDArray[np.intp],
) -> list[Reasons]:
    """Compare each group with its call. An unknown one, of the call -1, is missing what its rival has."""
    rows = fair_rows(groups, _CELLS_A_GROUP, np.random.default_rng(0))
    found = Profiles.of(effective_counts(cells.take_rows(rows)), groups[rows], len(calls))
    found, within, atlas = found.take_genes(model.columns(cells)), model.hierarchy.within, model.atlas
    known, own = np.zeros((2, len(within), len(model.genes)))
    if atlas is not None and atlas.has.any():
        members = within @ atlas.naming.T
        known[:, atlas.has] = atlas.profiles.pooled(members).levels
        own[:, atlas.has] = members @ own_genes(atlas.profiles)

    reasons = []
    for group, (call, rival) in enumerate(zip(calls, rivals, strict=True)):
        judged, levels, on = call if call >= 0 else rival, found.levels[group], found.on[group]
        kin = within[:, judged] | (within[judged] & ~(model.markers[:, judged] > 0).any())
        if len(expected := np.flatnonzero((model.markers[:, kin] > 0).any(axis=1))):
            expected = expected[np.argsort(-on[expected], kind="stable")]
            present = on[expected] >= _ON
        else:
            expected = np.argsort(-own[judged], kind="stable")[:_OWN_GENES]
            expected = expected[known[judged, expected] > 0]
            present = _FOLD * levels[expected] >= known[judged, expected]
        # What the other groups have too is the platform's, or the tissue's.
        others = np.delete(found.levels, group, axis=0)
        usual = np.median(others, axis=0) if len(others) else 0
        excess = (levels + 1) / (np.maximum(known[call] if call >= 0 else known.max(axis=0), usual) + 1)
        excess[expected[present & (call >= 0)]] = 0
        gained = np.argsort(-excess, kind="stable")[: np.count_nonzero(excess >= _FOLD)]
        reasons.append(Reasons(expected[present & (call >= 0)], expected[~present], gained))
    return reasons
