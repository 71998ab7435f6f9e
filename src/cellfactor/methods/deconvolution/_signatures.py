"""What the spots are shared among."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.methods.deconvolution._slide import DAMPING
from cellfactor.solvers import regress_loadings

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.methods.deconvolution._slide import Slide

MOST_UNKNOWN = 4  # signatures that make up "Unknown"
UNKNOWN_NATS = 0.02  # that a count must gain before a signature with no name takes it from the named ones
IDLE_NATS = 0.3  # the same for a free factor that was asked for, and found nothing to explain


@dataclass(frozen=True, kw_only=True)
class Signatures:
    """The profiles that make up the factors. An absent type has none, and `"Unknown"` may have several."""

    profiles: Floats
    """Genes by signatures: the counts of a typical cell, where its size is known."""
    owners: NDArray[np.intp]
    """Each one's factor, or -1 for `"Unknown"`."""
    abundances: Floats
    """Their rough shares of the counts."""
    penalties: Floats
    """In nats for a count of each."""
    variants: Floats
    """Genes by other profiles that the named types are known to have."""
    relevance: Floats
    """How far each gene tells the signatures apart, from 0 to 1."""
    damping: float = DAMPING


def regressed_signatures(slide: Slide, shares: Floats, n_steps: int = 15) -> Floats:
    """Return genes by types: the profiles, each summing to one, that best explain the spots given their shares."""
    matrix, device = slide.counts, slide.counts.device
    loadings = regress_loadings(matrix, device.floats(shares) * matrix.row_sums()[:, None], n_steps)
    return device.to_host(loadings / loadings.sum(axis=0))
