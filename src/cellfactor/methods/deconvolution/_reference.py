"""What a reference says of each type: its profile, the size of its cells, and the forms that they take."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse.csgraph import connected_components

from cellfactor.geometry import (
    SKETCH_SIZE,
    bisecting_kmeans,
    fair_rows,
    log_of_counts,
    random_rows,
    renumbered,
    unit_rows,
    without_studies,
)
from cellfactor.kernels import TINY
from cellfactor.solvers import truncated_svd

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.kernels import Matrix
    from cellfactor.methods import Reference

_PRIOR_CELLS = 0.5  # of the mean profile in each type, so that no gene rules a type out
_FEWEST_CELLS = 5  # in the usual type, or the rows are profiles or sums and not cells
_MOST_MOLECULES = 1e5  # in the usual cell, or the rows are sums or reads
_AXES = 26
_CELLS_A_TYPE = 30  # beside a random sample of the cells, which would miss the rare types


@dataclass(frozen=True)
class Types:
    """The types that a reference has, on the sample's genes."""

    places: NDArray[np.intp]
    """Their numbers among all types."""
    profiles: Floats
    """Genes by types: the counts of a typical cell, or if sizes are not known, the same total for each."""
    n_cells: NDArray[np.intp]
    has_sizes: bool
    cells: Matrix
    """On the sample's genes, each scaled to a sum of one."""
    classes: NDArray[np.intp]

    @classmethod
    def of(cls, reference: Reference, columns: NDArray[np.intp]) -> Types:
        """Average each type's cells on some of the sample's genes. Each cell counts once, however deep it is."""
        cells = reference.expression.counts.take_columns(reference.columns[columns])
        device, totals = cells.device, cells.row_sums()
        places, classes, n_cells = np.unique(reference.labels, return_inverse=True, return_counts=True)
        depths, studies = device.to_host(totals), reference.batches
        sizes = _sizes(depths, classes, np.zeros_like(classes) if studies is None else renumbered(studies))
        if not reference.has_counts or np.median(n_cells) < _FEWEST_CELLS or np.median(depths) > _MOST_MOLECULES:
            sizes = None
        cells = cells.scale_rows(np.float32(1e3) / (totals + TINY))
        if studies is not None:
            cells = without_studies(cells, classes, renumbered(studies))
        sums = device.to_host(cells.group_sums(device.xp.asarray(classes), len(places))).T
        # A profile or a sum is not one cell's worth of evidence.
        prior = _PRIOR_CELLS if np.median(n_cells) >= _FEWEST_CELLS else 0.02
        sums = sums + prior * sums.sum(axis=1, keepdims=True) / len(classes)
        profiles = sums / (sums.sum(axis=0) + TINY) * (1e3 if sizes is None else sizes)
        return cls(places, profiles.astype(np.float32), n_cells, sizes is not None, cells, classes)

    def specificity(self, totals: Floats) -> Floats:
        """Score genes by how unevenly the types express them, and by how well both datasets measure them."""
        shares = self.profiles / (self.profiles.sum(axis=0) + TINY)
        mean = shares.mean(axis=1)
        ratios = (shares + TINY) / (mean[:, None] + TINY)
        scores = np.sqrt(np.minimum(mean, totals / totals.sum())) * ((ratios * np.log(ratios)).mean(axis=1) + 1e-6)
        return np.where((mean > 0) & (totals > 0), scores / (scores.max() + TINY) * 1e3, -np.inf)

    def variants(self, columns: NDArray[np.intp], rng: np.random.Generator) -> Floats:
        """Return some genes by small clusters of the cells, which show how far a type varies without being another."""
        if np.median(self.n_cells) < _FEWEST_CELLS:
            return np.zeros((len(columns), 0), np.float32)
        chosen = random_rows(len(self.classes), SKETCH_SIZE // 2, rng) | fair_rows(self.classes, _CELLS_A_TYPE, rng)
        cells, device = self.cells.take_rows(chosen).take_columns(columns).rejoined(), self.cells.device
        scores = truncated_svd(cells.map_values(log_of_counts).persist(), _AXES, rng, n_iter=2).scores
        groups = bisecting_kmeans(unit_rows(device.to_host(scores)), int(np.sqrt(len(scores))))
        sums = device.to_host(cells.group_sums(device.xp.asarray(groups), groups.max() + 1)).T
        return sums + sums.sum(axis=1, keepdims=True) / len(groups)


def _sizes(depths: Floats, classes: NDArray[np.intp], studies: NDArray[np.intp]) -> Floats | None:
    """Return each type's depth in an average study, unless some types share no study with the rest."""
    sums, numbers = np.zeros((2, classes.max() + 1, studies.max() + 1))
    np.add.at(sums, (classes, studies), depths)
    np.add.at(numbers, (classes, studies), 1)
    if connected_components(numbers @ numbers.T)[0] > 1:
        return None
    rates = np.ones(numbers.shape[1])
    for _ in range(50):
        sizes = sums.sum(axis=1) / (numbers @ rates + TINY)
        rates = sums.sum(axis=0) / (sizes @ numbers + TINY)
    return sizes * np.average(rates, weights=numbers.sum(axis=0)) + TINY
