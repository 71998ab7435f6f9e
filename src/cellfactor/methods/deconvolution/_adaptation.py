"""How a reference differs from the tissue, and what in the tissue it does not explain.

A type's profile in the tissue is a mix of the tissue's own programs: the one nearest to the reference's profile, once
each gene's platform effect is allowed for. What no mix can follow is the shift, and its size says how far to go.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import kl_div

from cellfactor.geometry import shares_of
from cellfactor.kernels import TINY
from cellfactor.methods.deconvolution._platform import Platform
from cellfactor.methods.deconvolution._programs import COUNTS_A_GENE, STRANGE, Programs, best_mixes, unit_profiles
from cellfactor.methods.deconvolution._signatures import IDLE_NATS, MOST_UNKNOWN, UNKNOWN_NATS, Signatures
from cellfactor.methods.deconvolution._slide import DAMPING, briefly

if TYPE_CHECKING:
    from cellfactor.geometry import Floats
    from cellfactor.kernels import Array
    from cellfactor.methods.deconvolution._slide import Slide
    from cellfactor.solvers import Stop

HALF_SHIFT = 0.07  # of the spread between types: at this shift, a signature goes half of the way to the tissue's
ALIKE = 0.3  # the spread of log gene effects under which a reference is so near that a gap is more likely noise
OTHER_TISSUE = 1.5  # the spread of log gene effects that no two platforms or species reach
FAR_SMALLER = 0.6  # of the variance of the gene effects in all spots
_BEST_SPOTS = (0.3, 0.1)
_ROUNDS = 3
_BRIEF = 10
_SOME_SPOTS = 40


@dataclass(frozen=True)
class _Shift:
    """A reference's profiles, and what moves them to the tissue."""

    profiles: Floats
    effects: Floats
    programs: Programs
    weights: Floats
    """Those of the genes in choosing a mix of programs."""
    redrawn: Floats
    scores: Floats | None = None
    moves: Floats | float = 1.0
    """How far each type goes from the reference's own profile to that redrawn."""

    def with_effects(self, effects: Floats) -> _Shift:
        """Redraw the profiles under these gene effects."""
        redrawn, scores = best_mixes(
            self.profiles * effects[:, None], self.programs.profiles, self.weights, self.scores
        )
        return replace(self, effects=effects, redrawn=redrawn, scores=scores + 1e-3 * scores.mean())

    @property
    def own(self) -> Floats:
        return self.profiles * self.effects[:, None]

    @property
    def signatures(self) -> Floats:
        return self.own + self.moves * (self.redrawn - self.own)


def adapt(
    slide: Slide, profiles: Floats, variants: Floats, relevance: Floats, n_free: int, stop: Stop
) -> tuple[Signatures, float]:
    """Fit a reference's profiles to a sketch, and add signatures for what they leave, `n_free` of them at least.

    Return the variance of the log gene effects too.
    """
    mean = slide.totals / slide.totals.sum()
    profiles = profiles + 1e-4 * mean[:, None] * profiles.sum(axis=0)  # for genes that only the tissue has
    platform = Platform.of(slide.weighted(relevance), profiles, stop)
    slide, n_named = platform.levelled(slide).weighted(damping=2 * DAMPING), profiles.shape[1]
    programs = Programs.of(slide, profiles * platform.effects[:, None], platform.shares, stop, n_free)
    abundances = slide.counts.device.to_host(platform.shares.mean(axis=0))
    platform = _where_it_fits(slide.weighted(relevance), programs, profiles, platform, stop)
    shift = _estimate_shift(programs, profiles, platform, abundances, relevance, mean)

    is_foreign = platform.variance > OTHER_TISSUE**2 and _fit_worse_than_the_mean(programs, shift.own)
    if is_foreign:  # then the effects are no platform's, and would dress the types up as the tissue
        shift = replace(shift, effects=np.ones_like(shift.effects), moves=0.0)
    known = np.column_stack([shift.signatures, variants * shift.effects[:, None]])
    strangers, n_strange = _unexplained(programs, known, platform.variance, n_free, is_foreign=is_foreign)
    penalties = np.append(
        np.zeros(n_named), np.where(np.arange(strangers.shape[1]) < n_strange, UNKNOWN_NATS, IDLE_NATS)
    )

    if n_strange:
        shares: Array = platform.shares
        for _ in range(_ROUNDS):
            shift, strangers, shares, taken = _learn_strangers(
                slide, shift, strangers, shares, penalties, stop, is_foreign
            )
        relevance, abundances = np.maximum(relevance, taken), slide.counts.device.to_host(shares.mean(axis=0))
    size = np.median(shift.signatures.sum(axis=0))
    signatures = Signatures(
        profiles=np.column_stack([shift.signatures, strangers / strangers.sum(axis=0) * size]).astype(np.float32),
        owners=np.append(np.arange(n_named), np.full(strangers.shape[1], -1)),
        abundances=np.pad(abundances, (0, len(penalties) - len(abundances))),
        penalties=penalties,
        variants=variants * shift.effects[:, None],
        relevance=relevance,
        damping=DAMPING * (1 + float(np.mean(shift.moves))),  # a shift multiplies, so it is largest in the high genes
    )
    return signatures, platform.variance


def _where_it_fits(slide: Slide, programs: Programs, profiles: Floats, platform: Platform, stop: Stop) -> Platform:
    """Take the effects from the best explained spots if they are far smaller there, since a platform acts on all."""
    if platform.variance < ALIKE**2:
        return platform
    misfits = programs.shares @ programs.misfits(programs.profiles, profiles)
    for share in _BEST_SPOTS:
        other = Platform.of(slide.rows(misfits <= np.quantile(misfits, share)), profiles, stop)
        if other.variance > FAR_SMALLER * platform.variance:
            break
        platform = replace(platform, effects=other.effects, variance=other.variance)
    return platform


def _estimate_shift(
    programs: Programs, profiles: Floats, platform: Platform, abundances: Floats, relevance: Floats, mean: Floats
) -> _Shift:
    effects, variance, weights = platform.effects, platform.variance, programs.weights * relevance
    choosing = weights * (mean + TINY) ** DAMPING
    shift = _Shift(profiles, effects, programs, choosing / choosing.mean(), profiles).with_effects(effects)
    for _ in range(_ROUNDS - 1):
        # The totals gave the effects of the abundant types' genes. Here each type has a say.
        say = (abundances + 1 / len(abundances)) / (weights @ shift.own)
        logs = np.log(shift.effects * (shift.redrawn @ say + TINY) / (shift.own @ say + TINY))
        shift = shift.with_effects(np.exp(logs - np.median(logs)))
    own, redrawn = (unit_profiles(side, programs.weights) for side in (shift.own, shift.redrawn))
    gap, spread = (
        weights @ (np.sqrt(own) - np.sqrt(other)) ** 2 @ abundances for other in (redrawn, own @ abundances[:, None])
    )
    moved = (1 - 1 / (1 + (gap / (HALF_SHIFT * spread + TINY)) ** 2)) * (1 - 1 / (1 + (variance / ALIKE**2) ** 2))
    # A type with few counts would move to their noise, and its map would then look firm.
    counts = abundances * programs.depths.sum() / len(mean)
    moves = moved * counts / (counts + COUNTS_A_GENE)
    moved = float(abundances @ moves)
    return replace(shift, effects=effects ** (1 - moved) * shift.effects**moved, moves=moves)


def _fit_worse_than_the_mean(programs: Programs, signatures: Floats) -> bool:
    spots = programs.profiles @ programs.shares[:: len(programs.shares) // _SOME_SPOTS + 1].T
    mean = programs.profiles @ programs.shares.mean(axis=0)[:, None]
    return bool(programs.misfits(spots, signatures).sum() > (programs.weights @ kl_div(spots, mean)).sum())


def _unexplained(
    programs: Programs, known: Floats, variance: float, n_free: int, *, is_foreign: bool
) -> tuple[Floats, int]:
    """Return the populations that the known profiles miss most, and how many of them they miss by too much."""
    populations, found, n_strange = programs.populations, list[int](), 0
    noise = programs.noise
    misfits = programs.misfits(populations, known) - noise
    most = STRANGE * (1 + np.sqrt(variance)) + (0 if is_foreign else max(np.quantile(misfits, 0.25), 0))
    for _ in range(n_free or MOST_UNKNOWN):
        n_strange += bool(misfits.max() > most)
        if len(found) >= max(n_strange, n_free):
            break
        found.append(int(misfits.argmax()))
        misfits = programs.misfits(populations, np.column_stack([known, populations[:, found]])) - noise
    return populations[:, found], n_strange


def _learn_strangers(
    slide: Slide, shift: _Shift, strangers: Floats, shares: Array, penalties: Floats, stop: Stop, is_foreign: bool
) -> tuple[_Shift, Floats, Array, Floats]:
    """Fit the signatures with no name, and take their genes out of the effects. Return their share of each gene too."""
    device, n_named = slide.counts.device, shift.profiles.shape[1]
    start = slide.start(np.column_stack([shift.signatures, strangers]), shares)
    solver = slide.solver(n_fixed=n_named, score_penalty=device.floats(penalties))
    state = solver.run(start).advance(briefly(stop, _BRIEF)).state
    signatures = slide.signatures(state) + 1e-4 * slide.totals[:, None] / slide.totals.sum()
    expected = signatures * device.to_host(state.scores.sum(axis=0))
    taken = expected[:, n_named:].sum(axis=1) / (expected.sum(axis=1) + TINY)
    if not is_foreign:
        logs = np.log(shift.effects * (slide.totals + 1) / (expected.sum(axis=1) + 1))
        logs -= np.median(logs)
        shift = shift.with_effects(np.exp(np.where(logs > 0, logs * (1 - taken) ** 2, logs)))
    return shift, signatures[:, n_named:], shares_of(state.scores), taken
