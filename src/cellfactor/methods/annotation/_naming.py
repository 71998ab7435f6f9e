"""Joins what each kind of evidence says into each population's probabilities of the types, and of none of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from cellfactor.methods.annotation._discriminant import normalize_logits
from cellfactor.methods.annotation._populations import ALIKE

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.methods.annotation._hierarchy import Hierarchy
    from cellfactor.methods.annotation._populations import Populations

SUREST = 6.0  # nats: no match, however good or bad, settles more than this whether a population has a name
STRAY_CELLS = 4.0  # a group of this many is as often doublets as a type of its own, so half a match names it
KIN = 0.3  # the distance between lineages, within which populations tend to share a type
KIN_PULL = 2.0  # the power of their kin's types in a population's prior
KIN_FLOOR = 0.12  # what a type that no kin has keeps in that prior


@dataclass(frozen=True)
class Match:
    """What one kind of evidence says of each population."""

    shares: Floats
    """Populations by types: which it is, if it is one that this evidence knows."""
    named: Floats
    """The probability that it is."""
    knows: NDArray[np.bool_]


def kept_beside_rivals(populations: Populations, shares: Floats, kept: Floats) -> Floats:
    """Divide how much of its type each population shows by the most that any population does."""
    best = shares @ (kept * populations.say[:, None]).max(axis=0)
    return np.where(best > 0, (shares * kept).sum(axis=1) / np.maximum(best, 1e-6), np.inf)


def probability_named(populations: Populations, fit: Floats, nats: float) -> Floats:
    """Turn `fit`, which is one where a name is as likely as none, into a probability."""
    alike = populations.cells_within(ALIKE).sum(axis=1)
    needed = alike / (alike + min(STRAY_CELLS, populations.sizes.sum() / 100))
    return expit(np.clip(nats * (fit - needed), -SUREST, SUREST))


@dataclass(frozen=True)
class Naming:
    """Each population's probabilities."""

    evidence: Floats
    """Populations by types: log-probabilities from its own genes, given that it has a name."""
    shares: Floats
    """The probabilities that follow once its kin are heard."""
    unknown: Floats
    """The probability that it has none."""

    @classmethod
    def of(cls, populations: Populations, matches: Sequence[tuple[Match, float]], hierarchy: Hierarchy) -> Naming:
        """Multiply the weighted matches. The strongest weight counts as one."""
        joint = np.zeros((len(populations.sizes), len(hierarchy.names) + 1))
        for match, weight in matches:
            own = np.column_stack([match.shares * match.named[:, None], 1 - match.named])
            # To evidence that lacks a type, that type is its parent, or else one of "none of these".
            joint += weight * np.log(own[:, np.append(hierarchy.nearest(match.knows), -1)] + 1e-12)
        joint /= max(weight for _, weight in matches)
        known = np.any([match.knows for match, _ in matches], axis=0)
        shares, named = normalize_logits(np.where(known, joint[:, :-1], -np.inf))
        evidence, near, kin = np.log(shares + 1e-9), populations.cells_within(ALIKE), populations.cells_within(KIN)
        odds = near @ (named - joint[:, -1]).clip(-SUREST, SUREST) / near.sum(axis=1)

        kin /= kin.sum(axis=1, keepdims=True)
        for _ in range(3):
            shares = normalize_logits(evidence + KIN_PULL * np.log(kin @ shares + KIN_FLOOR))[0]
        return cls(evidence.astype(np.float32), (shares * known).astype(np.float32), expit(-odds).astype(np.float32))
