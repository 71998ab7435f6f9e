"""Chooses the cells that an annotation learns from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import draw_sketch, fair_rows
from cellfactor.methods.annotation._cells import detected_genes, effective_counts
from cellfactor.methods.annotation._reference import example_rows

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Expression
    from cellfactor.methods import Sample

TOO_SHALLOW = 0.1  # of a real cell's genes: a row with fewer, and under a hundred, is an empty droplet


@dataclass(frozen=True)
class Sketch:
    """All cells, or if they are very many a sample that covers every region and every label."""

    cells: Expression
    """Their effective counts."""
    chosen: NDArray[np.bool_]
    """Which of the sample's rows they are."""
    readable: NDArray[np.bool_]
    """Which of the sample's rows are deep enough to be named at all."""

    @classmethod
    def of(cls, sample: Sample, labels: NDArray[np.intp], rng: np.random.Generator) -> Sketch:
        """Draw it, such that no number of empty droplets can crowd the cells out."""
        cells = sample.expression
        depths = cells.counts.device.to_host(detected_genes(cells))
        usual = np.quantile(depths, 0.5, weights=depths.astype(float) ** 2, method="inverted_cdf")
        readable = depths >= min(TOO_SHALLOW * usual, 100)
        deep = depths >= 3 * TOO_SHALLOW * usual
        chosen = readable.copy()
        if sample.connectivities is None:  # a stored graph would fall apart
            chosen[readable] = fair_rows(deep[readable].astype(np.intp), deep.sum(), rng)
            chosen[chosen] = draw_sketch(cells.take_rows(chosen), rng)
        chosen |= example_rows(labels, rng)
        chosen[np.unique(sample.batches, return_index=True)[1][np.bincount(sample.batches, chosen) == 0]] = True
        return cls(effective_counts(cells.take_rows(chosen)), chosen, readable)
