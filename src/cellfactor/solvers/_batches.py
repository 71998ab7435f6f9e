"""Each gene's effect in each batch, for the count solver."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from cellfactor.kernels import TINY, as_matrix
from cellfactor.solvers._updates import inner

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.kernels import Array, Matrix
    from cellfactor.solvers._loop import Factors, State

PRIOR_COUNTS = 5.0  # a gene needs more counts than this in a batch before its effect leaves one


class Batches:
    """The batches of a matrix's rows. The effects are learned with the fit, unless `fixed` gives them."""

    def __init__(self, matrix: Matrix, groups: NDArray[np.intp], fixed: Array = None) -> None:
        self.xp, self.fixed = matrix.xp, fixed
        self.groups = self.xp.asarray(groups)
        members = sparse.csr_matrix((np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))))
        self._members = as_matrix(members, matrix.device).persist()
        self.observed = matrix.group_sums(self.groups, members.shape[0])

    def sums(self, by_row: Array) -> Array:
        """Sum the rows of each batch."""
        return self._members.dot(by_row)

    def by_row(self, by_batch: Array) -> Array:
        """Give each row its batch's values."""
        return by_batch.take(self.groups, axis=0)

    def effects(self, point: Factors | State) -> tuple[Array, Array]:
        """Return batches by genes, the best for these factors, and what they add to the loss."""
        if self.fixed is not None:
            return self.fixed, -inner(self.observed, self.xp.log(self.fixed + TINY))
        effects = (self.observed + PRIOR_COUNTS) / (self.sums(point.scores) @ point.loadings.T + PRIOR_COUNTS)
        prior = PRIOR_COUNTS * (effects - 1).sum(dtype=np.float64)
        return effects, prior - inner(self.observed + PRIOR_COUNTS, self.xp.log(effects))

    def mean_effects(self, point: Factors | State) -> Array:
        """Average each gene's effects over the rows."""
        sizes = self._members.row_sums()
        return sizes / sizes.sum() @ self.effects(point)[0]

    def levelled(self, matrix: Matrix) -> Matrix:
        """Divide out each batch's whole difference in mean profile, for a start that does not see the batches."""
        expected = self.observed.sum(axis=1, keepdims=True) * (self.observed.sum(axis=0) / self.observed.sum())
        return matrix.scale_groups(self.groups, (expected + PRIOR_COUNTS) / (self.observed + PRIOR_COUNTS))
