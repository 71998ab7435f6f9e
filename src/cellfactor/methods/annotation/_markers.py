"""What lists of markers say about each population."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import on_by_chance
from cellfactor.methods.annotation._discriminant import normalize_logits
from cellfactor.methods.annotation._naming import Match, kept_beside_rivals, probability_named
from cellfactor.methods.annotation._populations import ALIKE

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.methods.annotation._hierarchy import Hierarchy
    from cellfactor.methods.annotation._populations import Populations

ENOUGH = 0.54  # by which a lone marker must be more on than other types' are. A list needs less, by its cube root
RIVAL = 0.55  # of the best match to its type, and of the sample's usual match, that a population must reach
NAMED_NATS = 3.5  # for twice the match that is needed
TYPE_NATS = 20.0  # for a list that is wholly on, against one that is off
SHORT_LIST = 4.0  # genes: a list of this many has half the say of a long one
LINEAGES = 0.2  # the distance beyond which one list that fits two populations names a state, and not a type
NEGATIVE = 0.5  # what a negative marker that is on weighs beside a positive one
SILENT = 0.1  # the weight, in choosing a type, of a marker that no population has. One that is on adds one to it
DIMMED = 1.6  # by which a state is taken to lower the markers of a cell's type


def match_markers(populations: Populations, markers: Floats, n_silent: Floats, hierarchy: Hierarchy) -> Match:
    """Score populations against genes by types. `n_silent` counts the markers that the data is too silent to list."""
    genes, knows = np.any(markers, axis=1), np.any(markers > 0, axis=0)
    on = populations.take_genes(genes).pooled(np.exp(-np.minimum(4 * populations.apart / ALIKE, 50))).on
    own = markers[genes] / np.where(knows, markers.max(axis=0), 1)
    inherited = own.clip(0) @ hierarchy.below
    lists, missed = np.where(own != 0, own, inherited.clip(0, 1)), n_silent / 2  # or they are misspelled
    fit = np.where(knows, _fit(on, lists.clip(0), missed), -1)

    weights = lists.clip(0) * ((on.max(axis=0) + SILENT) / (1 + SILENT))[:, None]
    lengths = weights.sum(axis=0) + missed
    # A marker speaks for its type if it is more on than markers at large are in that population.
    at_large = on @ weights.sum(axis=1, keepdims=True) / weights.sum()
    choice = on @ (weights + NEGATIVE * lists.clip(-1, 0)) - at_large * lengths
    choice /= (lengths + SHORT_LIST) ** 0.8  # between the mean, which favours short lists, and the z-score

    # A broad name stands only where no finer one does.
    if (states := _states(populations, fit) & ~hierarchy.is_parent).any():
        fit[np.ix_((fit[:, states] > 1).any(axis=1), ~states)] *= DIMMED
        choice[np.ix_((fit[:, ~states] > 1).any(axis=1), states)] = -1
    for parent in np.flatnonzero(hierarchy.is_parent & knows):
        apart = own.clip(0) * (own[:, [parent]] <= 0) * (hierarchy.below[parent] & knows)
        has_finer = ((_fit(on, apart, missed) > 1) & apart.any(axis=0)).any(axis=1)
        finer = choice[:, hierarchy.below[parent] & knows].max(axis=1, initial=-1)
        choice[:, parent] = np.where(has_finer, -1, np.maximum(choice[:, parent], finer + 3 / TYPE_NATS))

    shares = normalize_logits(np.where(knows, TYPE_NATS * choice, -np.inf))[0] * knows
    own_fit = (shares * fit).sum(axis=1)
    usual = np.average(own_fit.clip(0), weights=populations.sizes)
    margin = np.minimum(own_fit / max(RIVAL * usual, 1), kept_beside_rivals(populations, shares, fit) / RIVAL)
    return Match(shares, probability_named(populations, margin, NAMED_NATS), knows)


def _fit(on: Floats, lists: Floats, missed: Floats) -> Floats:
    """Say how far each list is on beyond chance, which the other lists show, one being just enough."""
    lengths = lists.sum(axis=0) + missed + 1e-6
    return (on @ lists / lengths - on_by_chance(on, lists)) * np.cbrt(lengths) / ENOUGH


def _states(populations: Populations, fit: Floats) -> NDArray[np.bool_]:
    """Flag the lists, such as an interferon response, that cut across types.

    Of the pairs of populations that fit such a list, a third are of two lineages, and fit two different other lists.
    """
    states, sizes = np.zeros(fit.shape[1], bool), populations.sizes
    # Sister types, which share much of a long list, lie closer together than the sample's usual pair.
    far = populations.apart > max(LINEAGES, np.average(populations.apart, weights=np.outer(sizes, sizes)))
    for kind in np.flatnonzero((fit > 1).any(axis=0)):
        members, others = (fit[:, kind] > 1) * populations.say**4, np.where(np.arange(len(states)) == kind, 0, fit)
        typed, types = members * (others.max(axis=1) > 1), others.argmax(axis=1)
        states[kind] = typed @ (far & (types[:, None] != types)) @ typed > members.sum() ** 2 / 3
    return states
