"""Scores profiles against lists of markers."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from cellfactor.geometry._expression import Floats

LOWEST = 0.05  # of the sample: the level that a gene has here is its background
PEAK_SHARE = 0.4  # of a gene's highest level: below this it is partly ambient or leaky
LONG_LIST = 10.0  # markers, beyond which more make a match no surer


class MarkerScores(NamedTuple):
    """Profiles by types."""

    excess: Floats
    """How much more on a list is than the other lists, from -1 to 1."""
    lengths: Floats
    """The markers that each list is worth."""

    @property
    def strength(self) -> Floats:
        """The excess on a scale where short and long lists are as sure. Chance stays under 0.4."""
        return self.excess * np.cbrt(np.minimum(self.lengths, LONG_LIST))


def marker_scores(
    levels: Floats, sizes: Floats, markers: Floats, n_missing: Floats, *, over_background: bool = True
) -> MarkerScores:
    """Score genes by profiles, on a scale where an ordinary gene has one, against genes by types.

    `sizes` are the profiles' shares of the sample, and `n_missing` the markers of each type that are known to be off.
    """
    listed = np.any(markers, axis=1)
    levels, markers = levels[listed] + 1e-9, markers[listed] / (np.abs(markers).max(axis=0) + 1e-9)
    peaks, weights = levels.max(axis=1, keepdims=True), markers.clip(0)
    on = levels / (levels + 1) * np.minimum(levels / (PEAK_SHARE * peaks), 1) ** (2 / 3)
    if over_background:
        low = np.quantile(levels, LOWEST, axis=1, weights=sizes, method="inverted_cdf")[:, None]
        on *= (1 - low / levels).clip(0)
        # A housekeeping gene neither supports its list nor dilutes it.
        weights = weights * (1 - np.sqrt(low / peaks) * low / (low + 1))
    lengths, chance = weights.sum(axis=0) + n_missing + 0.01, on_by_chance(on.T, weights)
    excess = on.T @ (weights + markers.clip(-1, 0) / 2) / lengths - chance
    return MarkerScores(np.where(weights.any(axis=0), excess, -1).clip(-1, 1), lengths)


def on_by_chance(on: Floats, lists: Floats) -> Floats:
    """Return profiles by types: how far the markers of the other lists are on. A made-up one serves a lone list."""
    unlisted = (lists == 0) & lists.any(axis=1, keepdims=True)
    return (on @ unlisted + 0.16) / (unlisted.sum(axis=0) + 1)
