"""What a fit keeps of its batches, so that a new cell is corrected in the same way whatever comes with it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cellfactor.geometry import BatchClusters

if TYPE_CHECKING:
    from cellfactor.geometry import Floats


@dataclass(frozen=True)
class Correction(BatchClusters):
    """Clusters of each batch in principal components, and what is taken off their cells."""

    shifts: Floats
    """In principal components."""
    offsets: Floats
    """In the coordinates of the embedding."""
    effects: Floats
    """Batches by genes, around a mean of one."""
