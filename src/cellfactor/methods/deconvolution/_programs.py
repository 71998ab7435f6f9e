"""The tissue in its own terms: more factors than it has types, so that states and strangers get theirs too."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import kl_div

from cellfactor.geometry import shares_of
from cellfactor.kernels import CPU, MAX_FACTORS, TINY, as_matrix
from cellfactor.methods.deconvolution._slide import briefly
from cellfactor.solvers import Counts, Factors, Stop

if TYPE_CHECKING:
    from cellfactor.geometry import Floats
    from cellfactor.kernels import Array
    from cellfactor.methods.deconvolution._slide import Slide

SPARES = 12  # programs beside those that start from a type
ANCHOR = 0.05  # of an average type's counts, with which a program is held to the type that it starts from
RICHEST = 0.04  # of the spots, which make up a program's population
COUNTS_A_GENE = 15.0  # from which a profile is more than noise. A population takes in spots until it has them
STRANGE = 0.05  # nats a count, beyond the usual misfit, at which a population is unexplained on the same platform
_SPOTS_A_SPARE = 10
_STEPS = 30
_MIX_STEPS = 30
_COUNTS = 1000.0  # to which a profile is scaled, for the solver's sake


@dataclass(frozen=True)
class Programs:
    """A factorization of some spots. All profiles here have a weighted sum of one."""

    profiles: Floats
    """Genes by programs."""
    shares: Floats
    """Spots by programs."""
    weights: Floats
    depths: Floats
    """The spots' weighted counts."""

    @classmethod
    def of(cls, slide: Slide, signatures: Floats, shares: Array, stop: Stop, n_free: int = 0) -> Programs:
        """Start from the signatures, with these shares, and from the spots that they fit worst."""
        device, n_spots, n_named = slide.counts.device, len(slide.sections), signatures.shape[1]
        n_spare = min(max(min(SPARES, n_spots // _SPOTS_A_SPARE), n_free), MAX_FACTORS - n_named)
        start = slide.start(np.column_stack([signatures, _worst_fitted(slide, signatures, n_spare)]), shares)
        named = start.loadings[:, :n_named]
        anchors = device.xp.concatenate([named, *[named.mean(axis=1, keepdims=True) / 10] * n_spare], axis=1)
        # A few spots cannot span the types, so each type counts as a spot too.
        anchors *= float(slide.depths.sum()) * (ANCHOR / n_named + 1 / n_spots)
        state = slide.solver(loading_prior=anchors).run(start).advance(briefly(stop, _STEPS)).state
        profiles = unit_profiles(slide.signatures(state), slide.weights)
        return cls(
            profiles,
            device.to_host(shares_of(state.scores)),
            slide.weights,
            device.to_host(slide.depths)[:, 0] / slide.repeats,
        )

    @cached_property
    def populations(self) -> Floats:
        """Genes by programs: the spots that are richest in each. Unlike a program, this is a mix of whole cells."""
        return unit_profiles(self.profiles @ (self.shares.T @ self._richest), self.weights)

    @property
    def noise(self) -> Floats:
        """The nats a count by which counting noise alone moves each population."""
        counts = self.depths @ self._richest + 1
        return self.weights @ np.minimum(1.6 * np.sqrt(self.populations * counts), 1) / (2 * counts)

    @cached_property
    def _richest(self) -> Floats:
        share = np.clip(COUNTS_A_GENE * len(self.weights) / self.depths.sum(), RICHEST, 0.5)
        return (self.shares >= np.quantile(self.shares, 1 - share, axis=0)).astype(np.float32)

    def misfits(self, profiles: Floats, parts: Floats) -> Floats:
        """Return the nats a count by which the best mix of the parts misses each profile."""
        return self.weights @ kl_div(profiles, best_mixes(profiles, parts, self.weights)[0] + TINY)


def unit_profiles(profiles: Floats, weights: Floats) -> Floats:
    """Scale genes by profiles to a weighted sum of one."""
    return (profiles / (weights @ profiles + TINY)).astype(np.float32)


def best_mixes(profiles: Floats, parts: Floats, weights: Floats, start: Floats | None = None) -> tuple[Floats, Floats]:
    """Deconvolve profiles as if they were spots. Return what is fitted to them, and the scores, to start again from."""
    parts, sizes = unit_profiles(parts, weights), weights @ profiles / _COUNTS
    matrix = as_matrix(np.ascontiguousarray((profiles * weights[:, None] / sizes).T, np.float32), CPU).persist()
    if start is None:
        start = np.full((len(sizes), parts.shape[1]), _COUNTS / parts.shape[1], np.float32)
    run = Counts(matrix, n_fixed=parts.shape[1]).run(Factors(start, CPU.floats(parts * weights[:, None])))
    scores = run.advance(Stop(_MIX_STEPS, 1e-3)).state.scores
    return parts @ scores.T * sizes, scores


def _worst_fitted(slide: Slide, signatures: Floats, count: int) -> Floats:
    """Return the profiles of the spots that the signatures fit worst, each unlike those before."""
    matrix, device = slide.matrix, slide.counts.device
    roots = np.sqrt(unit_profiles(slide.totals, slide.weights) * slide.weights + TINY)
    even, depths = matrix.scale_columns(1 / roots).persist(), device.to_host(slide.depths)[:, 0] + 1
    basis = np.linalg.qr(signatures * (slide.weights / roots)[:, None])[0]
    left = device.to_host(even.map_values(np.square).row_sums() - (even.dot(device.floats(basis)) ** 2).sum(axis=1))
    found = np.zeros((len(roots), count), np.float32)
    for at in range(count):
        worst = left / depths >= np.quantile(left / depths, 1 - RICHEST / 2)
        profile = device.to_host(even.tdot(device.floats(worst[:, None])))[:, 0] + 100 * roots
        found[:, at], axis = profile * roots / slide.weights, profile - basis @ (basis.T @ profile)
        basis = np.column_stack([basis, axis / (np.linalg.norm(axis) + 1e-4 * np.linalg.norm(profile))])
        left = left - device.to_host(even.dot(device.floats(basis[:, -1:])))[:, 0] ** 2
    return found
