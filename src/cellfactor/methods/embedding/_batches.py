"""What a fit keeps of its batches, so that a new cell is corrected in the same way whatever comes with it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import SKETCH_SIZE, Alignment, BatchClusters, fair_rows, random_rows

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from scipy import sparse

    from cellfactor.geometry import Floats


@dataclass(frozen=True)
class Correction:
    """Clusters of each batch, and what is taken off their cells."""

    centres: Floats
    """In principal components."""
    batches: NDArray[np.intp]
    noise: float
    shifts: Floats
    """In principal components."""
    offsets: Floats
    """In the coordinates of the embedding."""
    effects: Floats
    """Batches by genes, around a mean of one."""

    def memberships(self, points: Floats, batches: NDArray[np.intp] | None) -> sparse.csr_matrix:
        """Share cells among the clusters."""
        return BatchClusters(self.centres, self.batches, float(self.noise)).memberships(points, batches)


@dataclass(frozen=True)
class NewBatches:
    """Batches that are aligned to a fit's landmarks, which stay where they are."""

    alignment: Alignment
    landmarks: NDArray[np.bool_]
    cells: NDArray[np.bool_]
    """With `landmarks`, the rows that it was learned from."""
    memberships: sparse.csr_matrix

    @classmethod
    def of(cls, landmarks: Floats, points: Floats, batches: NDArray[np.intp], rng: np.random.Generator) -> NewBatches:
        """Learn from a sample of the landmarks, and of each batch."""
        old, new = random_rows(len(landmarks), SKETCH_SIZE, rng), fair_rows(batches, SKETCH_SIZE, rng)
        groups = np.append(np.zeros(old.sum(), np.intp), batches[new] + 1)
        alignment = Alignment.of(np.vstack([landmarks[old], points[new]]), groups, anchored=True)
        return cls(alignment, old, new, alignment.clusters.memberships(points, batches + 1))

    def aligned(self, landmarks: Floats, points: Floats) -> Floats:
        """Move the cells onto the landmarks, in any view of both."""
        return points - self.memberships @ self.alignment.shifts(
            np.vstack([landmarks[self.landmarks], points[self.cells]])
        )
