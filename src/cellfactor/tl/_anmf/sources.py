"""What each kind of evidence says about each cell, on one scale."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.kernels import CPU, nearest
from cellfactor.solvers import unit_rows

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.input._landscape import Floats, Landscape
    from cellfactor.tl._anmf.reference import Profiles

# A sample's mean profile is partly its platform and partly its types. Removing all of it would leave a sample of one
# type with nothing but noise, so this share stays.
KEPT_MEAN = 0.3

_OTHER_GENES = 20  # genes' worth
_POPULATION = 25  # steps of the walk that average over a whole population, but hardly cross to another
_VOTES = 2.0  # votes differ far less between close types than cosines do
_FAR = 0.7  # a cosine to the nearest labelled cell, against the typical one
_WEAK_MATCH = 0.55  # of the typical cell's match
_WEAK_BESIDE_PEERS = {"markers": 0.5, "reference": 0.67}  # of the best population of the same type


@dataclass(frozen=True)
class Opinion:
    """One kind of evidence, for the types that it knows."""

    types: NDArray[np.intp]
    matches: Floats
    """Cells by those types. Only differences count; a cell's typical best match is one above no match."""
    support: Floats
    """How well the best of those types explains each cell's population; under zero, none does."""
    unlisted: Floats
    """The match of any type that this source lacks."""


def marker_opinion(cells: Landscape, markers: Floats) -> Opinion:
    """Match each neighbourhood to each type's markers, over the genes that mark any type."""
    types = np.flatnonzero((markers > 0).any(axis=0))
    marked = markers[:, types].any(axis=1)
    weights = markers[:, types] / np.abs(markers[:, types]).max(axis=0)
    weights /= np.sqrt(np.maximum((weights > 0).sum(axis=1, keepdims=True), 1), dtype=np.float32)
    # The constant holds back a type with one or two markers, which any stray gene could satisfy.
    lengths = np.sqrt((weights.clip(0) ** 2).sum(axis=0) + 2)
    if len(types) > 2:
        weights = weights - weights[marked].mean(axis=0)
    match = _Match(cells, marked / cells.spreads**0.75, (1 - KEPT_MEAN) * cells.means, weights / lengths)
    return match.opinion(types, _WEAK_BESIDE_PEERS["markers"])


def reference_opinion(cells: Landscape, reference: Profiles) -> Opinion:
    """Match each neighbourhood to the reference's types, standardising the reference as if it had the same mix."""
    seen, scales = reference.informative, 1 / cells.spreads
    shape = reference.means[seen] - reference.means[seen].mean(axis=0)
    plain = np.zeros_like(reference.means)
    plain[seen] = unit_rows(shape.T).T
    closest = cells.smooth(cells.dot(plain * cells.spreads[:, None])).argmax(axis=1)
    for _ in range(4):
        mix = (np.bincount(closest, minlength=len(reference.types)) / len(closest)).astype(np.float32)
        profiles = reference.means / reference.spreads(mix)[:, None]
        mean, balanced, own_mean = profiles @ mix, profiles.mean(axis=1), cells.means * scales
        depth = own_mean[seen].sum() / max(mean[seen].sum(), 1e-12)
        if len(mix) == 1:  # a lone type has only the sample to stand out from
            mean = balanced = own_mean / depth
        signatures = (profiles - ((1 - KEPT_MEAN) * mean + KEPT_MEAN * balanced)[:, None]) * seen[:, None]
        # Directions in which the reference's cells vary within a type say little about the type.
        weights = signatures - reference.nuisance @ (reference.nuisance.T @ signatures)
        weights /= np.sqrt(np.maximum((weights * signatures).sum(axis=0), 1e-12))
        centre = ((1 - KEPT_MEAN) * own_mean + KEPT_MEAN * depth * balanced) * cells.spreads
        match = _Match(cells, seen * scales, centre, weights)
        closest = match.cosines.argmax(axis=1)
    return match.opinion(reference.types, _WEAK_BESIDE_PEERS["reference"])


def label_opinion(cells: Landscape, labels: NDArray[np.intp]) -> Opinion:
    """Regress the labels on the principal components, and see how near each cell is to any labelled one."""
    known = labels >= 0
    types = np.unique(labels[known])
    directions = unit_rows(cells.smooth(unit_rows(cells.aligned)))
    features = np.column_stack([directions, np.ones(len(directions))])
    gram = features[known].T @ features[known] + 0.3 * np.eye(features.shape[1])
    votes = features @ np.linalg.solve(gram, features[known].T @ (labels[known, None] == types))
    nearness = 1 - nearest(CPU, directions, directions[known], 1)[1][:, 0] ** 2 / 2
    nearness /= max(float(np.median(nearness)), 0.9)  # with few labels, the typical cell is far from all
    support = cells.smooth(nearness, _POPULATION) / _FAR - 1
    # Far from every labelled cell, as in a condition that has none, the labels have next to no say.
    say = np.clip(support / (1 / _FAR - 1), 0.05, 1)
    matches = say[:, None] * (votes - votes.max(axis=1, keepdims=True)) * _VOTES
    return Opinion(types, matches.astype(np.float32), support, -support.clip(0) / 2)


class _Match:
    """Cosines between each neighbourhood's `(logged - centre) * scales` and some signatures."""

    def __init__(self, cells: Landscape, scales: Floats, centre: Floats, signatures: Floats) -> None:
        self.cells = cells
        stretch = (cells.spreads * scales)[:, None]
        self.amplitudes = cells.smooth(cells.dot(signatures * stretch) - (centre * scales) @ signatures)
        # The length comes from the principal components, which spares a dense cells-by-genes array and its noise.
        axes, offset, points = cells.axes * stretch, (cells.means - centre) * scales, cells.smooth(cells.components)
        squares = ((points @ (axes.T @ axes) + 2 * offset @ axes) * points).sum(axis=1) + offset @ offset
        # A little of the other genes too: over a handful of markers alone, any faint level would look like a match.
        squares = np.maximum(squares, 0) + _OTHER_GENES * (points**2).sum(axis=1) / len(scales)
        self.cosines = self.amplitudes / np.sqrt(squares + 1e-12)[:, None]

    def opinion(self, types: NDArray[np.intp], weak_beside_peers: float) -> Opinion:
        cells, best = self.cells, self.cosines.argmax(axis=1)
        # Most of a sample may be of types that nothing names, so "typical" is at least a third of the best.
        top = cells.smooth(self.cosines.max(axis=1), 3)
        matches = self.cosines / max(float(np.median(self.cosines.max(axis=1))), float(top.max()) / 3, 1e-6)

        def beside_peers(values: Floats) -> Floats:
            own, peaks = cells.smooth(values, 2)[np.arange(len(best)), best], np.full(len(types), 1e-6, np.float32)
            np.maximum.at(peaks, best, own)
            return cells.smooth(cells.smooth(values)[np.arange(len(best)), best] / peaks[best], _POPULATION)

        # Extra programs lower the cosine, and shallow cells the amplitude; another type lowers both.
        relative = np.maximum(beside_peers(matches), beside_peers(self.amplitudes)) / weak_beside_peers
        absolute = cells.smooth(matches.max(axis=1), _POPULATION) / _WEAK_MATCH
        # The walk leads out of a very small type, so a match as good as the typical one always stands.
        support = np.maximum(np.minimum(relative, absolute) - 1, cells.smooth(matches.max(axis=1), 2) - 1)
        # A source counts against a type that it lacks only as far as its own types explain the cell.
        return Opinion(types, matches, support, matches.max(axis=1) - support / 2)
