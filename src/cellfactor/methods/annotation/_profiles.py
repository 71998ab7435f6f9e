"""What the profiles of labelled cells say about each population, across platforms and species."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cellfactor.methods.annotation._discriminant import normalize_logits
from cellfactor.methods.annotation._naming import kept_beside_rivals, probability_named

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.methods.annotation._populations import Populations, Profiles

CENTRING = 0.5  # of the mean class. With none, any two cells correlate; with all, a class near the mean is noise
CLASS_NATS = 25.0  # for a correlation that is higher by one
OWN_POWER = 4.0  # of a gene's excess in a group, by which it counts as the group's own: about ten genes carry it
ENOUGH = 0.4  # agreement. True matches between species pass it, and other tissues do not
FEW_CLASSES = 3  # with fewer, the classes cannot show which genes all cells have
COMMON = 0.8  # of the sample's mean stands in for them. All of it would leave a sample of one type only noise
USUAL = 0.65  # of what its class explains of the sample's usual population: one with less has gained genes
CONTRAST = 0.2  # of its class's lead over the other classes that a population shows. An even mix shows none
NAMED_NATS = 8.0  # for twice the agreement that is needed


class Comparison(NamedTuple):
    """Populations against classes."""

    shares: Floats
    """Which class each population is, if it is any."""
    agreement: Floats
    """From 0 to 1: the mean of its correlation with that class, and of how much each has of the other's own genes."""
    kept: Floats
    """How much it has of the class's own genes, beside the population that has most."""
    explained: Floats
    """How much of it the class explains, beside the usual population, which shows what the platform costs."""
    contrast: Floats
    """How much more it has of that class's own genes than of the others', beside the class itself."""

    def named(self, populations: Populations, tolerance: float) -> Floats:
        """Return the probability that each population is one of the classes. Its `kept` may fall to `tolerance`."""
        fit = np.min(
            [self.agreement / ENOUGH, self.kept / tolerance, self.explained / USUAL, self.contrast / CONTRAST], axis=0
        )
        return probability_named(populations, fit, NAMED_NATS)


def compare_profiles(
    populations: Populations, genes: NDArray[np.bool_], known: Profiles, batches: NDArray[np.intp], signal: float = 1
) -> Comparison:
    """Compare some of the populations' `genes` with the classes'. `signal` scales the evidence between classes."""
    found = populations.take_genes(genes)
    ours, theirs = found.logs * found.prominence, known.logs * known.prominence
    centre, weights = CENTRING * theirs.mean(axis=0), theirs.var(axis=0) if len(theirs) > 1 else theirs[0]
    choice = correlations = _correlations(ours - centre, theirs - centre, weights + 1e-6)
    for _ in range(2):
        # What all types of a batch have too much of is its platform. One type's worth of doubt holds this back.
        shares = normalize_logits(CLASS_NATS * choice)[0]
        votes = (batches == np.arange(batches.max() + 1)[:, None]) * found.say / (shares @ (found.say @ shares) + 1)
        effects = votes @ (ours - shares @ theirs) / (votes.sum(axis=1, keepdims=True) + 1)
        choice = _correlations(ours - effects[batches] - centre, theirs - centre, weights + 1e-6)
    shares = normalize_logits(CLASS_NATS * signal * choice)[0]

    best = np.unique(choice.argmax(axis=1), return_inverse=True)[1]
    by_call = found.pooled(best == np.arange(best.max() + 1)[:, None]).logs
    elsewhere = np.array([np.delete(by_call, at, axis=0).max(axis=0, initial=0) for at in range(len(by_call))])
    common = COMMON * np.average(found.logs, axis=0, weights=found.sizes)
    if len(by_call) < FEW_CLASSES:
        elsewhere = np.maximum(elsewhere, common)
    own = own_genes(known, common)
    kept = _has_of(found, known, own)
    explained = _has_of(known, found, _heaviest(found.logs - elsewhere[best])).T
    agreement = (shares * (correlations + kept + explained)).sum(axis=1) / 3
    accounted = (shares * (choice + explained)).sum(axis=1)
    lack = 1 - accounted / max(np.average(accounted, weights=found.sizes), 1e-6)
    # A mixture of types, such as ambient RNA, shows other classes as well as the one that it is nearest to.
    of_class, others = (shares * kept).sum(axis=1), (1 - np.eye(len(own))) / max(len(own) - 1, 1)
    contrast = 1 - (shares * (kept @ others)).sum(axis=1) / of_class
    contrast /= shares @ (1 - (_has_of(known, known, own) * others).sum(axis=1)) + 1e-6
    explained = np.minimum(1 - lack * found.say, of_class / kept.max(axis=1))
    return Comparison(shares, agreement, kept_beside_rivals(populations, shares, kept), explained, contrast)


def own_genes(known: Profiles, common: Floats | float = 0) -> Floats:
    """Weigh each class's genes by how far they exceed the other classes' mean.

    Where classes are few, what is `common` in the sample stands in for those lacking.
    """
    n_lacking = max(FEW_CLASSES - len(known.logs), 0)
    others = known.logs.sum(axis=0) - known.logs + n_lacking * common
    return _heaviest(known.logs - others / (len(known.logs) - 1 + n_lacking))


def _heaviest(excess: Floats) -> Floats:
    weights = np.maximum(excess / (excess.max(axis=1, keepdims=True).clip(0) + 1e-6), 1e-3) ** np.float32(OWN_POWER)
    return weights / weights.sum(axis=1, keepdims=True)


def _has_of(groups: Profiles, others: Profiles, weights: Floats) -> Floats:
    """Return groups by others: the weighted mean root of the share that it has of the other's levels."""
    genes = np.argsort(-weights, axis=1, kind="stable")[:, :200]  # the rest weigh next to nothing
    weights, levels = (np.take_along_axis(side, genes, axis=1) for side in (weights, others.levels))
    slack = 0.5 / groups.exposures[:, None] + 0.5 / others.exposures  # half a count on each side
    ratios = np.minimum((groups.levels[:, genes] + slack) / (levels + slack), 1)
    return (np.sqrt(ratios) * weights).sum(axis=2) / weights.sum(axis=1)


def _correlations(left: Floats, right: Floats, weights: Floats) -> Floats:
    left, right = (side - (side @ weights / weights.sum())[:, None] for side in (left, right))
    return (left * weights) @ right.T / np.sqrt(np.outer(left**2 @ weights, right**2 @ weights) + 1e-20)
