"""Evens out a reference that joins several studies."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cellfactor.solvers import PRIOR_COUNTS

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.kernels import Matrix


def without_studies(counts: Matrix, classes: NDArray[np.intp], studies: NDArray[np.intp]) -> Matrix:
    """Divide out each gene's effect in each study, as far as the classes that studies share can show it."""
    device = counts.device
    by_class, by_study = (
        device.to_host(counts.group_sums(device.xp.asarray(groups), groups.max() + 1)) for groups in (classes, studies)
    )
    depths = np.zeros((len(by_study), len(by_class)))
    np.add.at(depths, (studies, classes), device.to_host(counts.row_sums()))
    effects = np.ones_like(by_study)
    for _ in range(10):
        rates = by_class / (depths.T @ effects + 1e-9)
        effects = (by_study + PRIOR_COUNTS) / (depths @ rates + PRIOR_COUNTS)
    return counts.scale_groups(device.xp.asarray(studies), device.floats(1 / effects)).persist()
