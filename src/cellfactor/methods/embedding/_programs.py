"""What makes a fit's factors readable as gene programs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor.geometry import shared_variation, shares_of, top_genes
from cellfactor.kernels import TINY
from cellfactor.solvers import regress_loadings

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.methods import Sample

BROAD = 0.5  # of the variance among all cells: the cells of an activity differ from each other by more


def other_genes(sample: Sample, columns: NDArray[np.intp], usages: Floats, count: int) -> dict[str, Any]:
    """Find the loadings of the other genes that follow the factors best: a program's weak genes hardly vary alone."""
    cells = sample.expression
    scores = shared_variation(cells.counts, shares_of(usages)[:, 1:])
    scores[columns] = -np.inf
    if sample.mask is not None or not np.isfinite(scores).any():
        return {}
    others = top_genes(scores, cells.genes, count)
    counts = cells.counts.take_columns(others).persist()
    loadings = counts.device.to_host(regress_loadings(counts, counts.device.floats(usages)))
    return {"other_genes": cells.genes[others].to_numpy(), "other_loadings": loadings}


def are_activities(usages: Floats, loadings: Floats) -> NDArray[np.bool_]:
    """Flag the factors whose cells are unlike each other. Those of a type's identity are alike."""
    shares, roots = shares_of(usages.astype(np.float64)), np.sqrt(loadings)
    gram, weights = roots.T @ roots, shares_of(np.vstack([shares.T**3, np.ones(len(shares))]))
    means = weights @ shares
    variances = weights @ (shares @ gram * shares).sum(axis=1) - (means @ gram * means).sum(axis=1)
    return variances[:-1] > BROAD * variances[-1] + TINY
