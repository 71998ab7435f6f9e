"""Takes out of a low-dimensional view of the cells what the populations that batches share show to be batch.

Nothing favours an even mix of batches, so a population with no match moves only with the rest of its batch.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from cellfactor.geometry._clusters import group_means
from cellfactor.geometry._matches import BatchClusters, Matches
from cellfactor.geometry._points import shares_of
from cellfactor.geometry._sketch import SKETCH_SIZE, fair_rows, random_rows
from cellfactor.kernels import TINY
from cellfactor.solvers import PRIOR_COUNTS

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry._expression import Floats
    from cellfactor.kernels import Matrix

SHARED, LOCAL = 10.0, 15.0  # prior variances of a batch's shift and of a type's own, in those of one match's error
REACH = 2.0  # of the variance within a batch: the squared distance over which types have like shifts of their own
DOUBT = 8.0  # how many times more than cells batches must differ along a shift, if they have next to nothing in common
_ROUNDS = 3  # with one shift for a batch, and as many again with the types' own


@dataclass(frozen=True)
class Alignment:
    """How far to move each cluster of each batch, in any view of the same cells."""

    clusters: BatchClusters
    members: NDArray[np.intp]
    """Each cell's cluster."""
    matches: Matches
    operator: Floats
    """From the clusters' centres to their shifts."""
    strengths: Floats
    """For each batch, from 0 to 1: how surely it has a shift."""

    @classmethod
    def of(
        cls, points: Floats, batches: NDArray[np.intp], *, anchored: bool = False, trusting: bool = False
    ) -> Alignment:
        """Take turns at matching the clusters and at moving them. If `anchored`, the first batch stays where it is.

        `trusting` is for a view whose axes were found within batches, where every shift runs along them.
        """
        clusters, members = BatchClusters.of(points, batches)
        centres, owners, sizes = clusters.centres.astype(np.float64), clusters.batches, np.bincount(members)
        centred = (points - group_means(points, batches)[batches]).astype(np.float64)
        covariance = centred.T @ centred / len(points)
        precision = np.linalg.inv(covariance + (1e-6 * np.trace(covariance) + TINY) * np.eye(len(covariance)))
        together = (owners[:, None] == owners) & (owners >= anchored)
        near = together * np.exp(-cdist(centres, centres, "sqeuclidean") / (2 * REACH * np.trace(covariance) + TINY))
        identity, operator = np.eye(len(sizes)), np.zeros(together.shape)
        for step in range(2 * _ROUNDS):
            matches = Matches.of(clusters, sizes, centres - operator @ centres)
            laplacian = matches.laplacian
            shared = _posterior(SHARED * together, laplacian)
            if trusting:
                strengths = 1.0 * (matches.overlaps > 0)
            else:
                strengths = _strengths(group_means(shared @ centres, owners), precision, matches.overlaps, anchored)
            operator = strengths[owners, None] * shared
            if step >= _ROUNDS:
                operator += strengths[owners, None] ** 2 * _posterior(LOCAL * near, laplacian) @ (identity - shared)
        return cls(clusters, members, matches, operator, strengths)

    def shifts(self, points: Floats) -> Floats:
        """Return clusters by axes, for these points of the cells."""
        return (self.operator @ group_means(points, self.members)).astype(np.float32)

    def gene_effects(self, counts: Matrix) -> Floats:
        """Return batches by genes: how much more of a gene a batch's matched clusters have than their partners."""
        device, batches, matches = counts.device, self.clusters.batches, self.matches
        sums = device.to_host(counts.group_sums(device.xp.asarray(self.members), len(batches)))
        links = (matches.own.T @ sparse.diags(matches.weights) @ matches.partners).astype(np.float32)
        say, effects = np.asarray(links.sum(axis=1)), np.ones((len(self.strengths), sums.shape[1]), np.float32)
        by_batch = sparse.csr_matrix((say[:, 0], (batches, np.arange(len(batches)))))
        for _ in range(12):
            rates = shares_of(sums / effects[batches])
            rates += links @ rates / (say + TINY)  # half of the way, since the partners move too
            depths = sums.sum(axis=1, keepdims=True) / ((rates * effects[batches]).sum(axis=1, keepdims=True) + TINY)
            effects = (by_batch @ sums + PRIOR_COUNTS) / (by_batch @ (rates * depths) + PRIOR_COUNTS)
            effects /= np.exp(np.log(effects).mean(axis=0))
        return (effects ** self.strengths[:, None]).astype(np.float32)


def _posterior(prior: Floats, laplacian: Floats) -> Floats:
    """Return the map from centres to the likeliest shifts, given their covariance."""
    return prior @ np.linalg.solve(laplacian @ prior + np.eye(len(prior)), laplacian)


def _strengths(shifts: Floats, precision: Floats, overlaps: Floats, anchored: bool) -> Floats:
    """Doubt a shift along which cells differ about as much as batches, since unmatched types would cause such a one."""
    if anchored:
        shifts = shifts - shifts.mean(axis=0)
    gram = shifts @ precision @ shifts.T
    ratios = (gram**2).mean(axis=1) / (np.diag(gram) + TINY) / (DOUBT * (1 - overlaps).clip(0.05))
    return (overlaps > 0) * ratios**3 / (ratios**3 + 1)


@dataclass(frozen=True)
class NewBatches:
    """Batches that are aligned to a fit's landmarks, which stay where they are."""

    alignment: Alignment
    landmarks: NDArray[np.bool_]
    cells: NDArray[np.bool_]
    """With `landmarks`, the rows that it was learned from."""
    memberships: sparse.csr_matrix

    @classmethod
    def of(
        cls,
        landmarks: Floats,
        points: Floats,
        batches: NDArray[np.intp],
        rng: np.random.Generator,
        *,
        trusting: bool = False,
    ) -> NewBatches:
        """Learn from a sample of the landmarks, and of each batch."""
        old, new = random_rows(len(landmarks), SKETCH_SIZE, rng), fair_rows(batches, SKETCH_SIZE, rng)
        groups = np.append(np.zeros(old.sum(), np.intp), batches[new] + 1)
        alignment = Alignment.of(np.vstack([landmarks[old], points[new]]), groups, anchored=True, trusting=trusting)
        return cls(alignment, old, new, alignment.clusters.memberships(points, batches + 1))

    def aligned(self, landmarks: Floats, points: Floats) -> Floats:
        """Move the cells onto the landmarks, in any view of both."""
        return points - self.memberships @ self.alignment.shifts(
            np.vstack([landmarks[self.landmarks], points[self.cells]])
        )
