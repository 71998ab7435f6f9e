"""What counting noise does to the proportions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import bisecting_kmeans, column_directions, random_rows, shares_of
from cellfactor.kernels import CPU, TINY
from cellfactor.methods.deconvolution._signatures import regressed_signatures
from cellfactor.methods.deconvolution._slide import Slide
from cellfactor.solvers import Stop

if TYPE_CHECKING:
    from cellfactor.geometry import Floats
    from cellfactor.solvers import Counts, State

_LEAST_PRIOR = 0.15  # counts that bound the log of a score near zero
_EXACT_UP_TO = 2e9  # spots times genes times pairs of signatures. Beyond it, genes that behave alike are pooled
_POOLS = 100
_SPOTS, _STEPS = 2000, 8  # of the trial of signatures that the slide itself taught
_VALUES_AT_ONCE = 1_000_000


def standard_errors(solver: Counts, state: State, weights: Floats, amounts: Floats) -> Floats:
    """Return spots by factors, where `amounts` has each factor's amount for a count of each signature.

    They are those of the sandwich formula in the logs of the scores: the curvature of the loss on both sides of the
    variance of its gradient. The signatures are taken as known.
    """
    scores, loadings = map(solver.matrix.device.to_host, state[:2])
    n_spots, rank = scores.shape
    if n_spots * len(loadings) * rank**2 > _EXACT_UP_TO:
        totals = loadings.sum(axis=1, keepdims=True) + TINY
        pools = bisecting_kmeans(np.sqrt(loadings / totals), max(_POOLS, 3 * rank))
        members = (pools == np.arange(pools.max() + 1)[:, None]).astype(np.float32)
        loadings, weights = members @ loadings, members @ (weights * totals[:, 0]) / (members @ totals[:, 0])
    pairs = (loadings[:, :, None] * loadings[:, None]).reshape(len(loadings), -1)
    lent, n_neighbours = _lent_counts(solver, state)
    prior = _LEAST_PRIOR + (0 if solver.score_prior is None else solver.matrix.device.to_host(solver.score_prior))
    errors, step = np.empty((n_spots, amounts.shape[1]), np.float32), _VALUES_AT_ONCE // max(len(loadings), rank**2) + 1

    def fill(start: int) -> None:
        rows = slice(start, start + step)
        own = scores[rows] + np.float32(1e-3)
        precisions, outer = 1 / (own @ loadings.T + np.float32(TINY)), own[:, :, None] * own[:, None]
        curvature = (precisions @ pairs).reshape(outer.shape) * outer
        variance = ((precisions * weights) @ pairs).reshape(outer.shape) * outer
        curvature[:, np.arange(rank), np.arange(rank)] += prior + lent[rows]
        inverse = np.linalg.inv(curvature)
        # What is borrowed is noisy too, and the more so the further it has been passed on.
        borrowed = np.minimum(np.diagonal(inverse, axis1=1, axis2=2) * lent[rows], 0.99)
        growth = np.sqrt(1 + 2.5 / n_neighbours * borrowed**2 / (1 - borrowed))
        parts = own[:, :, None] * amounts / (own @ amounts.sum(axis=1))[:, None, None]
        slopes = inverse @ (
            (parts - parts.sum(axis=2, keepdims=True) * parts.sum(axis=1, keepdims=True)) * growth[..., None]
        )
        errors[rows] = np.sqrt((slopes * (variance @ slopes)).sum(axis=1).clip(0, 0.25))

    CPU.map(fill, range(0, n_spots, step))
    return errors


def _lent_counts(solver: Counts, state: State) -> tuple[Floats, float]:
    """Return the curvature that the neighbours add to each log score, and their usual number."""
    if solver.graph is None:
        return np.broadcast_to(np.float32(0), state.scores.shape), 1.0
    roots = solver.matrix.xp.sqrt(shares_of(state.scores))
    lent = solver.graph_weight / 2 * roots * solver.graph.adjacency.dot(roots)
    return solver.matrix.device.to_host(lent), solver.graph.n_neighbours


def with_learning(errors: Floats, amounts: Floats, steadiness: Floats | float) -> Floats:
    """Widen the errors until only the steady part of each map's variance is left to its signal."""
    noise = (errors**2).mean(axis=0, dtype=np.float64)
    signal = (shares_of(amounts).var(axis=0, dtype=np.float64) - noise).clip(0)
    return errors * np.sqrt(1 + signal * (1 - steadiness) / (noise + TINY)).astype(np.float32)


def steadiness(slide: Slide, shares: Floats, owners: Floats, rng: np.random.Generator) -> Floats:
    """Learn the signatures from each half of some spots, and correlate the maps that they give of all of those.

    A signature leans towards the noise of the spots that it is learned from, which no formula for fixed ones can see.
    """
    chosen, device = random_rows(len(shares), _SPOTS, rng), slide.counts.device
    slide, shares = slide.rows(chosen), shares[chosen]
    if len(shares) < 4:
        return np.zeros(owners.shape[1])
    first, maps = rng.permutation(len(shares)) % 2 == 0, []
    for half in (first, ~first):
        start = slide.start(regressed_signatures(slide.rows(half), shares[half], _STEPS) + 1e-3 / len(slide.totals))
        scores = slide.solver(n_fixed=len(owners)).run(start).advance(Stop(_STEPS, 0)).state.scores
        maps.append(shares_of(device.to_host(scores) @ owners))
    return (column_directions(maps[0]) * column_directions(maps[1])).sum(axis=1).clip(0, 1)


def reliabilities(proportions: Floats, errors: Floats) -> Floats:
    """Return the share of each map's variance that is not noise, which is how a repeat would correlate with it."""
    noise, spread = (errors**2).mean(axis=0, dtype=np.float64), proportions.var(axis=0, dtype=np.float64)
    return np.where(spread > 0, 1 - noise / (spread + TINY), 0).clip(0, 1)
