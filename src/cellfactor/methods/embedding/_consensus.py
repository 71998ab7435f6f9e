"""The factors that several fits agree on."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import column_directions, shares_of
from cellfactor.solvers import Factors

if TYPE_CHECKING:
    from collections.abc import Sequence

    from cellfactor.geometry import Floats
    from cellfactor.kernels import Device
    from cellfactor.solvers import State

SAME = 0.8  # the correlation between two factors' shares of the cells, from which they are one program


def consensus(device: Device, fits: Sequence[State]) -> tuple[Factors, Floats]:
    """Average the factors that recur most, with one at most from each fit. Return the share of fits with each too."""
    shares = [device.to_host(shares_of(fit.scores)) for fit in fits]
    n_fits, rank = len(fits), shares[0].shape[1]
    directions = column_directions(np.hstack(shares))
    correlations = directions @ directions.T
    weights, is_free = np.zeros((n_fits * rank, rank), np.float32), np.ones(n_fits * rank, bool)
    overlap = np.zeros(n_fits * rank)
    for group in range(rank):
        table = np.where(is_free, correlations, -1).reshape(-1, n_fits, rank)
        # Only close matches count, and a factor like one that is already taken counts for less.
        support = (table.max(axis=2).clip(0) ** 4).sum(axis=1) * (1 - overlap**2)
        centre = np.where(is_free, support, -1).argmax()
        members = (table[centre].argmax(axis=1) + rank * np.arange(n_fits))[table[centre].max(axis=1) > SAME]
        members = np.union1d(members, [centre])
        weights[members, group], is_free[members] = 1 / len(members), False
        overlap = np.maximum(overlap, correlations[centre])
    sides = (device.xp.concatenate([fit[side] for fit in fits], axis=1) @ device.floats(weights) for side in (0, 1))
    return Factors(*sides), (weights > 0).sum(axis=0) / n_fits
