"""Tells cells of different classes apart: Gaussians with one covariance, corrected where examples contradict them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.optimize import minimize

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats

ROUND_CELLS = 8.0  # for each axis: the cells' worth of belief that classes are round
TEMPER = 0.4  # real classes have heavier tails than Gaussians, whose log-odds are too large by about its inverse
TEMPER_PRIOR = 4.0  # the precision of that guess, which examples overrule
RIDGE = 1.0  # on the correction's weights, for points of unit length
_STEPS = 50


class Linear(NamedTuple):
    """Log-odds of each class: `points @ weights + offsets`."""

    weights: Floats
    offsets: Floats

    def __call__(self, points: Floats) -> Floats:
        return points @ self.weights + self.offsets


def normalize_logits(logits: Floats) -> tuple[Floats, Floats]:
    """Return each row's probabilities, and the logarithm of what they were divided by."""
    largest = logits.max(axis=1, keepdims=True)
    odds = np.exp(np.maximum(logits - largest, -60))  # subnormal floats are slow
    totals = odds.sum(axis=1, keepdims=True)
    return odds / totals, (largest + np.log(totals))[:, 0]


def gaussian_classes(points: Floats, shares: Floats, signal: Floats) -> tuple[Linear, Floats]:
    """Return the log-likelihoods and the means. A class with few cells is drawn to the centre where `signal` is low."""
    sizes, n_axes = shares.sum(axis=0, dtype=np.float64) + 1e-9, points.shape[1]
    means = shares.T @ points / sizes[:, None]
    scatter = (points.T * shares.sum(axis=1)) @ points - (means.T * sizes) @ means
    freedom, prior = max(sizes.sum() - len(sizes), 0), ROUND_CELLS * n_axes
    roundness = (max(np.trace(scatter), 0) + n_axes) / (freedom + 1) / n_axes
    # In this basis the covariance is the identity, and the prior of the means is diagonal.
    roots = np.sqrt(signal)
    noise, axes = np.linalg.eigh(
        (scatter + prior * roundness * np.eye(n_axes)) / (freedom + prior) / np.outer(roots, roots)
    )
    basis = axes / roots[:, None] / np.sqrt(noise)
    centres = means @ basis * (sizes[:, None] / (sizes[:, None] + noise))
    linear = Linear((basis @ centres.T).astype(np.float32), (-(centres * centres).sum(axis=1) / 2).astype(np.float32))
    return linear, means.astype(np.float32)


def corrected(gaussians: Linear, points: Floats, allowed: NDArray[np.bool_]) -> Linear:
    """Fit a logistic regression whose prior is the tempered Gaussians. `allowed` is examples by their classes."""
    if not len(points):
        return Linear(TEMPER * gaussians.weights, TEMPER * gaussians.offsets)
    length = np.sqrt((points * points).sum(axis=1).mean()) + 1e-6
    features = np.column_stack([points / length, np.ones(len(points))]).astype(np.float32)
    base, shape = gaussians(points), (features.shape[1], allowed.shape[1])
    base -= base.max(axis=1, keepdims=True)
    targets = normalize_logits(np.where(allowed, base, -np.inf))[0] * allowed
    # Steps in these units are about equally steep, which halves their number.
    units = (1 / np.sqrt(RIDGE + 0.1 * np.outer((features**2).mean(axis=0), targets.sum(axis=0)))).astype(np.float32)
    unit = np.float32(1 / np.sqrt(TEMPER_PRIOR + len(points)))

    def loss(vector: Floats) -> tuple[float, Floats]:
        change, weights = np.float32(vector[0]) * unit, vector[1:].reshape(shape).astype(np.float32) * units
        logits = (TEMPER + change) * base + features @ weights
        found, totals = normalize_logits(logits)
        errors = found - targets
        value = (totals - (logits * targets).sum(axis=1)).sum(dtype=np.float64)
        value += (RIDGE * (weights**2).sum() + TEMPER_PRIOR * change**2) / 2
        slopes = (features.T @ errors + RIDGE * weights) * units
        return value, np.append(((errors * base).sum() + TEMPER_PRIOR * change) * unit, slopes).astype(np.float64)

    found = minimize(
        loss, np.zeros(1 + units.size), jac=True, method="L-BFGS-B", options={"maxiter": _STEPS, "ftol": 1e-5}
    ).x
    temper, weights = np.float32(TEMPER + found[0] * unit), (found[1:].reshape(shape) * units).astype(np.float32)
    return Linear(temper * gaussians.weights + weights[:-1] / length, temper * gaussians.offsets + weights[-1])
