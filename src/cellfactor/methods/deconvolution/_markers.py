"""Signatures from markers: the lists name the tissue's programs, and a type is what its programs add up to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit, softmax

from cellfactor.geometry import marker_scores, shares_of
from cellfactor.kernels import TINY
from cellfactor.methods.deconvolution._platform import Platform
from cellfactor.methods.deconvolution._programs import RICHEST, STRANGE, Programs, best_mixes
from cellfactor.methods.deconvolution._signatures import (
    IDLE_NATS,
    MOST_UNKNOWN,
    Signatures,
    regressed_signatures,
)

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.methods.deconvolution._slide import Slide
    from cellfactor.solvers import Stop

MARKER_WEIGHT = 3.0  # beside another gene
ENOUGH = 0.36  # the strength of a match at which a name is as likely as none
TYPE_NATS = 30.0  # for a list that is wholly on, against one that is off
NAMED_NATS = 9.0  # for twice the match that is needed
RIVAL = 0.3  # of the best match to its type, that a program must reach
SCARCEST = 0.003  # of the counts: a type with less is absent. What has no name must have ten times as much
CLEARER = 1.25  # how much better than their contrasts the plain levels of markers must match, on a slide of one type
_FEWEST_MARKERS = 3  # that can name a whole slide
_MOST_STARTS = 30  # types that programs start from


@dataclass(frozen=True)
class Lists:
    """The markers on the genes of a fit."""

    markers: Floats
    """Genes by types."""
    n_missing: Floats
    """For each type, the markers that count as off."""
    depth: float
    """What these genes sum to, on the scale where an ordinary gene has one."""

    def name(self, profiles: Floats, sizes: Floats) -> Floats:
        """Return profiles by types and no type: the probability of each. `sizes` are their shares of the sample."""
        naming, strength = self._name(profiles, sizes, over_background=True)
        # On a slide of one type, that type is the background, and only the plain levels show it.
        plain, plain_strength = self._name(profiles, sizes, over_background=False)
        share, n_markers = (sizes @ plain)[:-1], (self.markers > 0).sum(axis=0)
        is_one_type = ((share > 0.5) & (n_markers >= _FEWEST_MARKERS)).any()
        if is_one_type and sizes @ plain_strength > CLEARER * (sizes @ strength):
            naming = plain
        named = naming[:, :-1] * (naming[:, -1:] < 0.5)
        return np.column_stack([shares_of(named), ~named.any(axis=1)])

    def _name(self, profiles: Floats, sizes: Floats, *, over_background: bool) -> tuple[Floats, Floats]:
        levels = profiles / profiles.sum(axis=0) * self.depth
        scores = marker_scores(levels, sizes, self.markers, self.n_missing, over_background=over_background)
        shares = softmax(TYPE_NATS * scores.excess * scores.lengths / (scores.lengths + 2), axis=1)
        shares = shares_of(shares * (self.markers > 0).any(axis=0))
        strength, rival = (shares * scores.strength).sum(axis=1), shares @ scores.strength.max(axis=0).clip(TINY)
        named = expit(NAMED_NATS * (strength / np.maximum(ENOUGH, RIVAL * rival) - 1))
        return np.column_stack([shares * named[:, None], 1 - named]), strength


def marker_signatures(slide: Slide, lists: Lists, n_free: int, stop: Stop) -> Signatures:
    """Learn the types that the sketch has, and signatures for the rest: `n_free`, or else as many as it takes."""
    relevance = np.where((lists.markers > 0).any(axis=1), 1, 1 / MARKER_WEIGHT)
    slide = slide.weighted(relevance)
    first = regressed_signatures(slide, _first_shares(slide, lists))
    platform = Platform.of(slide, first, stop)
    slide = platform.levelled(slide)
    programs = Programs.of(slide, first, platform.shares, stop, n_free)
    sizes = programs.shares.mean(axis=0)
    # A program may be a few genes of a cell, and its population is several types.
    naming = lists.name(programs.profiles + programs.populations, sizes)

    naming = _with_mixes(programs, naming)
    present = np.flatnonzero(sizes @ naming[:, :-1] > SCARCEST)
    rest = _grouped(programs, naming[:, -1] + (0 if len(present) else 1), n_free)
    shares = shares_of(programs.shares @ np.column_stack([naming[:, present], rest]) + 1e-4)
    is_idle = shares.mean(axis=0)[len(present) :] < 3 * SCARCEST
    return Signatures(
        profiles=regressed_signatures(slide, shares),
        owners=np.append(present, np.full(rest.shape[1], -1)),
        abundances=shares.mean(axis=0),
        penalties=np.append(np.zeros(len(present)), IDLE_NATS * is_idle),
        variants=programs.populations[:, naming[:, -1] < 0.5],
        relevance=relevance,
    )


def _with_mixes(programs: Programs, naming: Floats) -> Floats:
    """Share out a program with no name among the named ones, if it is only a mix of them."""
    is_named = naming[:, -1] < 0.5
    if not is_named.any():
        return naming
    parts = programs.profiles[:, is_named]
    is_mix = ~is_named & (programs.misfits(programs.populations, parts) - programs.noise < STRANGE)
    mixes = shares_of(best_mixes(programs.profiles, parts, programs.weights)[1])
    return np.where(is_mix[:, None], mixes @ naming[is_named], naming)


def _first_shares(slide: Slide, lists: Lists) -> Floats:
    """Guess the shares of the likeliest types from the levels of their markers alone."""
    counts, device, markers = slide.counts, slide.counts.device, lists.markers
    depths, means = counts.row_sums()[:, None] + TINY, slide.totals[:, None] / slide.totals.sum()
    weights = markers / np.maximum((markers > 0).sum(axis=1, keepdims=True), 1) / np.sqrt(means + TINY)
    levels = device.to_host(counts.dot(device.floats(weights * (means > 0))) / depths).clip(0)
    if levels.shape[1] > _MOST_STARTS:
        richest = device.to_host(counts.tdot(device.floats(levels >= np.quantile(levels, 1 - RICHEST, axis=0))))
        naming = lists.name(richest + TINY, np.full(levels.shape[1], 1 / levels.shape[1]))
        levels = levels[:, np.sort(np.argsort(-naming[:, :-1].sum(axis=0))[:_MOST_STARTS])]
    levels = levels[:, levels.any(axis=0)]
    levels -= levels.min(axis=0)
    levels /= np.quantile(levels, 0.995, axis=0) + TINY
    if levels.shape[1] < 3:  # too few to be all that there is
        levels = np.column_stack([levels, (1 - levels.sum(axis=1)).clip(0)])
    return shares_of(np.minimum(levels, 2) ** 2 + 1e-4)


def _grouped(programs: Programs, unnamed: Floats, n_free: int) -> Floats:
    """Return programs by groups: what has no name of each program goes with the nearest of the largest such."""
    sizes = programs.shares.mean(axis=0) * unnamed
    count = n_free or (sizes.sum() > 10 * SCARCEST) * int(np.clip((sizes > 10 * SCARCEST).sum(), 1, MOST_UNKNOWN))
    largest: NDArray[np.intp] = np.argsort(-sizes, kind="stable")[:count]
    if not count:
        return np.zeros((len(sizes), 0), np.float32)
    roots = np.sqrt(programs.profiles * programs.weights[:, None])
    return ((roots.T @ roots[:, largest]).argmax(axis=1)[:, None] == np.arange(count)) * unnamed[:, None]
