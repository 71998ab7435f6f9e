"""Each named type's expected counts: from a reference, or from the spots that its markers single out."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import SKETCH_SIZE, TARGET_SUM, marker_scores, neighborhoods, random_rows
from cellfactor.kernels import TINY, Term

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.kernels import Matrix
    from cellfactor.methods import Reference

_PRIOR_CELLS = 0.5  # of the mean profile in each type, so that no gene rules a type out
_REGRESSION_STEPS = 15


def reference_signatures(reference: Reference, columns: NDArray[np.intp], n_types: int) -> Floats:
    """Return genes by types: the counts of a typical cell. A type that the reference lacks gets zeros."""
    cells = reference.expression.counts.take_columns(reference.columns[columns])
    device, totals = cells.device, cells.row_sums()
    labels = device.xp.asarray(reference.labels)
    # Each cell counts once, however deep it is.
    profiles = device.to_host(cells.scale_rows(1 / (totals + TINY)).group_sums(labels, n_types))
    profiles = profiles + _PRIOR_CELLS * profiles.sum(axis=0) / len(reference.labels)
    n_cells = np.bincount(reference.labels, minlength=n_types)
    sizes = np.bincount(reference.labels, device.to_host(totals), n_types) / np.maximum(n_cells, 1)
    return (profiles.T / (profiles.sum(axis=1) + TINY) * sizes).astype(np.float32)


def specificity(signatures: Floats, totals: Floats) -> Floats:
    """Score genes by how unevenly the types express them, and by how well both datasets measure them."""
    shares = signatures[:, signatures.any(axis=0)] / signatures.sum(axis=0)[signatures.any(axis=0)]
    mean = shares.mean(axis=1)
    ratios = (shares + TINY) / (mean[:, None] + TINY)
    scores = np.sqrt(np.minimum(mean, totals / totals.sum())) * (ratios * np.log(ratios)).mean(axis=1)
    return np.where(mean > 0, scores / (scores.max() + TINY) * 1e3, -np.inf)


def marker_shortfalls(matrix: Matrix, markers: Floats, rng: np.random.Generator) -> Floats:
    """Say, from 0 to 1, how far each type's best spots fall short of a typical spot's match to its own markers."""
    sample = matrix.take_rows(random_rows(matrix.shape[0], SKETCH_SIZE, rng))
    logged = sample.scale_rows(TARGET_SUM / (sample.row_sums() + TINY)).map_values(matrix.xp.log1p)
    types, matches = marker_scores(neighborhoods(logged, np.zeros(sample.shape[0], np.intp), None, 3, rng), markers)
    shortfalls = np.ones(markers.shape[1], np.float32)
    shortfalls[types] = 1 - np.sort(matches, axis=0)[-3:].mean(axis=0)
    return shortfalls.clip(0, 1)


def marker_shares(matrix: Matrix, markers: Floats, *, rest: bool) -> Floats:
    """Guess each spot's proportions from its markers alone. `rest` adds a column for all other types."""
    device = matrix.device
    depths = matrix.row_sums() + TINY
    means = device.to_host(matrix.tdot(1 / depths[:, None])) / matrix.shape[0]
    weights = markers / np.maximum((markers > 0).sum(axis=1, keepdims=True), 1) / np.sqrt(means + TINY)
    levels = device.to_host(matrix.dot(device.floats(weights * (means > 0))) / depths[:, None]).clip(0)
    levels -= levels.min(axis=0)
    levels /= np.quantile(levels, 0.995, axis=0) + TINY
    if rest:
        levels = np.column_stack([levels, (1 - levels.sum(axis=1)).clip(0)])
    odds = np.minimum(levels, 2) ** 2 + 1e-4
    return odds / odds.sum(axis=1, keepdims=True)


def regressed_signatures(matrix: Matrix, shares: Floats) -> Floats:
    """Return genes by types: the loadings, each summing to one, that best explain the spots given their shares."""
    device = matrix.device
    scores = device.floats(shares) * matrix.row_sums()[:, None]
    exposure = scores.sum(axis=0) + TINY
    loadings = device.xp.ones((matrix.n_columns, shares.shape[1]), np.float32)
    for _ in range(_REGRESSION_STEPS):
        loadings = loadings * matrix.sweep(Term.RATIO, scores, loadings, columns=True).columns / exposure + TINY
    return device.to_host(loadings / loadings.sum(axis=0))
