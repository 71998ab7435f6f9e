"""Scores each cell's neighbourhood against signatures of types, such as lists of markers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry._expression import Floats
    from cellfactor.geometry._neighborhoods import Neighborhoods

# A sample's mean profile is partly its platform and partly its types. Removing all of it would leave a sample of one
# type with nothing but noise, so this share stays.
KEPT_MEAN = 0.3
POPULATION_STEPS = 25  # of the walk: they average over a whole population, but hardly cross to another

_OTHER_GENES = 20  # genes' worth
_WEAK_MATCH = 0.55  # of the typical cell's match
_WEAK_BESIDE_PEERS = 0.5  # of the best population of the same type


@dataclass(frozen=True)
class TypeScores:
    """One kind of evidence, for the types that it knows."""

    types: NDArray[np.intp]
    matches: Floats
    """Cells by those types. Only differences count; a cell's typical best match is one above no match."""
    support: Floats
    """How well the best of those types explains each cell's population; under zero, none does."""
    unlisted: Floats
    """The match of any type that this source lacks."""


def marker_scores(cells: Neighborhoods, markers: Floats) -> TypeScores:
    """Match each neighbourhood to each type's markers, over the genes that mark any type."""
    types = np.flatnonzero((markers > 0).any(axis=0))
    marked = markers[:, types].any(axis=1)
    weights = markers[:, types] / np.abs(markers[:, types]).max(axis=0)
    weights /= np.sqrt(np.maximum((weights > 0).sum(axis=1, keepdims=True), 1), dtype=np.float32)
    # The constant holds back a type with one or two markers, which any stray gene could satisfy.
    lengths = np.sqrt((weights.clip(0) ** 2).sum(axis=0) + 2)
    if len(types) > 2:
        weights = weights - weights[marked].mean(axis=0)
    match = Cosines(cells, marked / cells.spreads**0.75, (1 - KEPT_MEAN) * cells.means, weights / lengths)
    return match.scores(types, _WEAK_BESIDE_PEERS)


class Cosines:
    """Cosines between each neighbourhood's `(logged - centre) * scales` and some signatures."""

    def __init__(self, cells: Neighborhoods, scales: Floats, centre: Floats, signatures: Floats) -> None:
        self.cells = cells
        stretch = (cells.spreads * scales)[:, None]
        self.amplitudes = cells.smooth(cells.dot(signatures * stretch) - (centre * scales) @ signatures)
        # The length comes from the principal components, which spares a dense cells-by-genes array and its noise.
        axes, offset, points = cells.axes * stretch, (cells.means - centre) * scales, cells.smooth(cells.components)
        squares = ((points @ (axes.T @ axes) + 2 * offset @ axes) * points).sum(axis=1) + offset @ offset
        # A little of the other genes too: over a handful of markers alone, any faint level would look like a match.
        squares = np.maximum(squares, 0) + _OTHER_GENES * (points**2).sum(axis=1) / len(scales)
        self.cosines = self.amplitudes / np.sqrt(squares + 1e-12)[:, None]

    def scores(self, types: NDArray[np.intp], weak_beside_peers: float) -> TypeScores:
        cells, best = self.cells, self.cosines.argmax(axis=1)
        # Most of a sample may be of types that nothing names, so "typical" is at least a third of the best.
        top = cells.smooth(self.cosines.max(axis=1), 3)
        matches = self.cosines / max(float(np.median(self.cosines.max(axis=1))), float(top.max()) / 3, 1e-6)

        def beside_peers(values: Floats) -> Floats:
            own, peaks = cells.smooth(values, 2)[np.arange(len(best)), best], np.full(len(types), 1e-6, np.float32)
            np.maximum.at(peaks, best, own)
            return cells.smooth(cells.smooth(values)[np.arange(len(best)), best] / peaks[best], POPULATION_STEPS)

        # Extra programs lower the cosine, and shallow cells the amplitude; another type lowers both.
        relative = np.maximum(beside_peers(matches), beside_peers(self.amplitudes)) / weak_beside_peers
        absolute = cells.smooth(matches.max(axis=1), POPULATION_STEPS) / _WEAK_MATCH
        # The walk leads out of a very small type, so a match as good as the typical one always stands.
        support = np.maximum(np.minimum(relative, absolute) - 1, cells.smooth(matches.max(axis=1), 2) - 1)
        # A source counts against a type that it lacks only as far as its own types explain the cell.
        return TypeScores(types, matches, support, matches.max(axis=1) - support / 2)
