"""What a fit keeps of its batches, so that a new cell is corrected in the same way whatever comes with it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import BatchClusters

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
