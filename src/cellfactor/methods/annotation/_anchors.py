"""Weighs the evidence against the shape of the data, to find the cells that each type's loadings are anchored to."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logsumexp

from cellfactor.kernels import CPU
from cellfactor.solvers import Factors, Run, State, repeated

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray

    from cellfactor.geometry import Floats, TypeScores
    from cellfactor.solvers import Stop

_LEAST_LEAD = 0.18  # by which a type that only markers name must beat the runner-up on its own cells
_EVIDENCE = 8.0  # nats for a lead of one typical match
_LABEL = 8.0  # nats for a cell's own label: strong, yet the data can dispute it
_SHRINKAGE = 0.1


def pool(sources: Sequence[tuple[TypeScores, float]], n_types: int) -> tuple[Floats, Floats]:
    """Average weighted sources into cells by types, and give each cell the best support that any of them lends it."""
    pooled = np.zeros((len(sources[0][0].support), n_types), np.float32)
    for source, weight in sources:
        matches = np.repeat(source.unlisted[:, None], n_types, axis=1)
        matches[:, source.types] = source.matches
        pooled += weight * matches
    return pooled / sum(weight for _, weight in sources), np.max([source.support for source, _ in sources], axis=0)


def _leads(matches: Floats) -> tuple[NDArray[np.intp], Floats]:
    """Return each cell's best type, and its lead over the next."""
    if matches.shape[1] == 1:
        return np.zeros(len(matches), np.intp), np.ones(len(matches), np.float32)
    ordered = np.partition(matches, -2, axis=1)
    return matches.argmax(axis=1), ordered[:, -1] - ordered[:, -2]


def present_types(matches: Floats, observed: NDArray[np.bool_], labelled: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Drop, weakest first, the types whose cells another type explains nearly as well.

    An `observed` type, which labels or a reference show to be real, needs only to be some cell's best.
    """
    alive = np.flatnonzero(labelled | np.isin(np.arange(len(labelled)), matches.argmax(axis=1)))
    while len(alive) > 1:
        best, leads = _leads(matches[:, alive])
        count, total, squares = (np.bincount(best, leads**power, len(alive)) for power in (0, 1, 2))
        strength = np.where(observed[alive], np.inf, squares / (total + 1e-12) * count / (count + 2))
        if strength.min() > _LEAST_LEAD:
            break
        alive = np.delete(alive, strength.argmin())
    return alive


def fit_mixture(points: Floats, matches: Floats, labels: NDArray[np.bool_], stop: Stop) -> tuple[Floats, int]:
    """Share each cell among the types, and count the iterations.

    The types are Gaussians with one covariance, and the evidence is each cell's prior, so no type can drift from it.
    """
    best, leads = _leads(matches)
    usual = np.array([np.quantile(leads[best == kind], 0.9) if kind in best else 1 for kind in range(len(labels.T))])
    # The clearest cells of each type set it going, and leave the borders to the data.
    clearness = np.minimum(leads / (usual[best] + 1e-12), 1) ** 2 + 1e-3
    start = np.where(labels.any(axis=1, keepdims=True), labels, np.eye(len(usual))[best] * clearness[:, None])
    prior = _EVIDENCE * (matches - matches.max(axis=1, keepdims=True)) + _LABEL * labels
    points = points.astype(np.float64)

    def step(point: Factors) -> tuple[State, Factors]:
        centres, covariance = class_moments(points, point.scores)
        covariance += (_SHRINKAGE * np.trace(covariance) / len(covariance) + 1e-6) * np.eye(len(covariance))
        precision = np.linalg.inv(covariance)
        duals = precision @ centres.T
        sizes = point.scores.sum(axis=0) + 1e-12
        logits = prior + points @ duals - (centres * duals.T).sum(axis=1) / 2 + np.log(sizes / sizes.sum())
        totals = logsumexp(logits, axis=1, keepdims=True)
        shares = np.exp(logits - totals)
        # The loop watches for a settled loss; this one settles as the shares stop moving.
        change = np.abs(shares - point.scores).sum()
        return State(shares, centres, len(points) + change), Factors(shares, centres)

    run = Run(CPU, repeated(step, Factors(start, None))).advance(stop)
    return run.state.scores.astype(np.float32), run.n_iter


def class_moments(points: NDArray[np.floating], shares: NDArray[np.floating]) -> tuple[Floats, Floats]:
    """Return the mean of each class, and the covariance within classes."""
    sizes = shares.sum(axis=0) + 1e-12
    centres = shares.T @ points / sizes[:, None]
    scatter = (points * shares.sum(axis=1, keepdims=True)).T @ points - (centres.T * sizes) @ centres
    return centres, scatter / sizes.sum()
