"""A fitted annotation: what is stored of it, and how it scores and calls cells."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor._results import named_categories
from cellfactor.solvers import Factors, LeastSquares

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from numpy.typing import NDArray

    from cellfactor.input._landscape import Floats
    from cellfactor.kernels import Matrix
    from cellfactor.solvers import Factorization, Stop

_SHARPNESS = 1.5  # the power of the scores whose shares are calibrated as probabilities


@dataclass(frozen=True)
class Annotation:
    """The outcome of either flavor."""

    columns: NDArray[np.intp]
    """The genes of the fit."""
    result: Factorization
    """Its factors are the types, and then any populations that nothing names."""
    model: dict[str, Floats]
    """`loadings` on the log-normalised scale, each gene's `spreads`, and the `nuisance` directions."""


def score_cells(logged: Matrix, model: Mapping[str, Any], stop: Stop) -> Factorization:
    """Find the scores that best rebuild each cell from fixed loadings, the nuisance directions being nearly free."""
    device = logged.device
    alive = model["loadings"].any(axis=0)  # of a whole database, most types are not
    loadings = device.floats((model["loadings"] / model["spreads"][:, None])[:, alive])
    nuisance = device.floats(model["nuisance"]) if model["nuisance"].size else None
    solver = LeastSquares(logged.scale_columns(1 / model["spreads"]).persist(), fixed_loadings=True, nuisance=nuisance)
    start = Factors(device.xp.zeros((logged.shape[0], loadings.shape[1]), np.float32), loadings)
    result = solver.run(start).advance(stop).result()
    scores = np.zeros((len(result.scores), len(alive)), np.float32)
    scores[:, alive] = result.scores
    return replace(result, scores=scores)


def calls(
    scores: Floats, types: Sequence[str], labels: NDArray[np.intp] | None = None, *, keep_labels: bool = False
) -> dict[str, Any]:
    """Call each cell by its largest score, and return the columns for `obs`."""
    largest, best = scores.max(axis=1, keepdims=True), scores.argmax(axis=1)
    codes = np.where((largest[:, 0] > 0) & (best < len(types)), best, -1)
    odds = (scores / np.where(largest > 0, largest, 1)) ** _SHARPNESS
    named, extra = scores[:, : len(types)].argmax(axis=1), {}
    if labels is not None:
        extra["_disputed"] = (labels >= 0) & (labels != codes)
        if keep_labels:
            codes, named = (np.where(labels >= 0, labels, own) for own in (codes, named))
    confidence = odds[np.arange(len(odds)), named] / np.maximum(odds.sum(axis=1), 1)
    return {"": named_categories(codes, types), "_confidence": confidence, **extra}
