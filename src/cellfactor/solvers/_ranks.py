"""Scores ranks by cross-validation over both rows and columns."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor.kernels import TINY
from cellfactor.solvers._counts import Counts
from cellfactor.solvers._dispersion import chi_squares
from cellfactor.solvers._loop import Factors, Stop
from cellfactor.solvers._merging import merge_counts, merged_counts

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray

    from cellfactor.kernels import Array, Matrix

_FOLDS = 5
_BLEND = 0.02  # of the mean profile in each prediction, so that one surprising count cannot decide


def held_out_likelihoods(
    matrix: Matrix, ranks: Sequence[int], rng: np.random.Generator, stop: Stop
) -> NDArray[np.float64]:
    """Return ascending ranks by held-out rows: Poisson log-likelihoods, with dispersed columns counting for less.

    Whole entries are held out. Thinning the counts would leave their overdispersion in both halves, and reward it.
    """
    xp = matrix.xp
    matrix = matrix.scale_columns(xp.maximum(chi_squares(matrix)[0], 1) ** -0.5)
    held = rng.permutation(matrix.shape[0]) % _FOLDS == 0
    training, testing = matrix.take_rows(~held).persist(), matrix.take_rows(held).persist()
    mean = (training.column_sums() + 0.5)[:, None]
    folds = rng.permutation(matrix.n_columns) % _FOLDS
    splits = [[np.flatnonzero((folds == fold) == side) for side in (False, True)] for fold in range(_FOLDS)]
    parts = [[(xp.asarray(columns), testing.take_columns(columns).persist()) for columns in split] for split in splits]

    point, table = merged_counts(training, ranks[-1], rng), []
    for rank in reversed(ranks):
        # Each rank starts from the one above it, merged.
        point = Factors(*Counts(training).run(merge_counts(training, point, rank)).advance(stop).state[:2])
        loadings = (1 - _BLEND) * point.loadings + _BLEND * mean / mean.sum()
        total = 0
        for (known, seen), (unknown, hidden) in parts:
            start = Factors((seen.row_sums()[:, None] + 1) * xp.full(rank, 1 / rank, np.float32), loadings[known])
            scores = Counts(seen, n_fixed=rank).run(start).advance(Stop(15, 0)).state.scores + 0.1 / rank
            total = total + hidden.reduce_tiles(partial(_log_likelihoods, xp, loadings[unknown]), scores)[0][0]
        table.append(matrix.device.to_host(total))
    return np.array(table[::-1], np.float64)


def _log_likelihoods(xp: Any, loadings: Array, tile: Array, scores: Array) -> tuple[list[Array], list[Array]]:
    fitted = scores @ loadings.T
    return [(tile * xp.log((fitted + TINY) / (tile + TINY)) + tile - fitted).sum(axis=1)], []
