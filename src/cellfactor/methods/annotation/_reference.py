"""Makes an atlas of a reference's cells."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import chi2

from cellfactor.geometry import (
    SKETCH_SIZE,
    TRANSCRIPTOME,
    bisecting_kmeans,
    fair_rows,
    group_means,
    random_rows,
    renumbered,
    unit_rows,
    without_studies,
)
from cellfactor.methods.annotation._atlas import Atlas
from cellfactor.methods.annotation._cells import Embedded, effective_counts
from cellfactor.methods.annotation._discriminant import Linear, corrected, gaussian_classes
from cellfactor.methods.annotation._populations import FEW_CELLS, Populations, Profiles

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Expression, Floats
    from cellfactor.methods import Reference

_CELLS_A_TYPE = 50  # beside a random sample of the cells, which would miss the rare types


def example_rows(labels: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.bool_]:
    """Pick the labelled cells to learn from, which is all of them unless they are very many."""
    chosen = labels >= 0
    chosen[chosen] = random_rows(chosen.sum(), 2 * SKETCH_SIZE, rng) | fair_rows(labels[chosen], _CELLS_A_TYPE, rng)
    return chosen


@dataclass(frozen=True)
class Examples:
    """A reference's cells on the genes that it shares with the sample, and on the sample's scale of levels."""

    cells: Expression
    classes: NDArray[np.intp]
    types: NDArray[np.intp]
    """The type of each class."""
    shared: NDArray[np.intp]
    """The sample's column for each of these genes."""
    profiles: Profiles
    unit: float
    """What brings the exposures of these cells to the sample's scale."""

    @classmethod
    def of(
        cls, reference: Reference, labels: NDArray[np.intp], sample: Expression, rng: np.random.Generator
    ) -> Examples:
        """Sample the reference's cells that have one of these `labels`, and even out its studies."""
        chosen, shared = example_rows(labels, rng), np.flatnonzero(reference.columns >= 0)
        types, classes = np.unique(labels[chosen], return_inverse=True)
        whole = effective_counts(reference.expression.take_rows(chosen))
        cells = replace(
            whole, counts=whole.counts.take_columns(reference.columns[shared]).persist(), genes=sample.genes[shared]
        )
        if reference.batches is not None:
            studies = renumbered(reference.batches[chosen])
            cells = replace(cells, counts=without_studies(cells.counts, classes, studies))
        # The shared genes hold the same share of the counts on both sides, even if one side is a panel.
        totals = sample.counts.device.to_host(sample.counts.column_sums())
        share = max(totals[shared].sum() / totals.sum(), 1e-3)
        unit = float(min(len(shared), TRANSCRIPTOME) / min(len(totals), TRANSCRIPTOME) / share)
        profiles = Profiles.of(cells, classes, len(types))
        return cls(cells, classes, types, shared, replace(profiles, exposures=profiles.exposures * unit), unit)

    def gene_scores(self, n_genes: int) -> Floats:
        """Score the sample's genes by how well they tell the classes apart, or failing that by their level."""
        known, scores = self.profiles, np.full(n_genes, -np.inf)
        noise = known.levels / known.exposures / (known.levels + 1) ** 2
        scores[self.shared] = known.logs.var(axis=0) - noise.mean(axis=0) + 0.02 * known.logs.max(axis=0)
        return scores

    def atlas(self, sample: Expression, columns: NDArray[np.intp], n_types: int, rng: np.random.Generator) -> Atlas:
        """Learn a classifier on axes that the sample helps to choose, so that its own quirks count for little."""
        has, naming = np.isin(columns, self.shared), np.eye(n_types, dtype=np.float32)[self.types]
        own = np.searchsorted(self.shared, columns[has])
        profiles, n_cells, n_classes = self.profiles.take_genes(own), len(self.classes), len(self.types)
        if n_cells < 3 * n_classes:  # as in a table of profiles
            return Atlas.of(profiles, has, naming, None)
        joint = Embedded.of(self.cells.counts.take_columns(own).stack(sample.counts.take_columns(columns[has])), rng)
        joint = replace(joint, points=joint.points[:n_cells])
        members, sizes = self.classes[:, None] == np.arange(n_classes), profiles.sizes
        gaussians, means = gaussian_classes(joint.points, members.astype(np.float32), joint.signal)
        linear = corrected(Linear(gaussians.weights, gaussians.offsets + np.log(sizes)), joint.points, members)

        between = sizes @ ((means - joint.points.mean(axis=0)) ** 2).sum(axis=1) / max(n_classes - 1, 1)
        within = ((joint.points - means[self.classes]) ** 2).sum() / (n_cells - n_classes)
        signal = max(0.0, float(1 - within / (between + 1e-9))) if n_classes > 1 else 1.0
        groups = bisecting_kmeans(unit_rows(joint.points), int(np.sqrt(n_cells) / 2) + 1)
        populations = Populations.of_cells(self.cells, own, groups)
        populations = replace(populations, exposures=populations.exposures * self.unit)
        naming = _confounded(joint.points, self.classes) @ naming
        return Atlas.of(profiles, has, naming, (joint, linear), signal).tolerating(populations)


def _confounded(points: Floats, classes: NDArray[np.intp]) -> Floats:
    """Return classes by classes: each shares its name with those from which it differs by no more than chance."""
    means, sizes = group_means(points, classes), np.bincount(classes)
    spreads = (points - means[classes]).std(axis=0) + 1e-6
    squares = cdist(means / spreads, means / spreads, "sqeuclidean") / (1 / sizes + 1 / sizes[:, None])
    # A few cells differ from nothing by more than chance, which shows no likeness.
    same = (squares < chi2.isf(0.001, points.shape[1])) & (np.minimum(sizes, sizes[:, None]) >= FEW_CELLS)
    shares = (same | np.eye(len(sizes), dtype=bool)) * sizes
    return (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
