"""Finds the populations that batches share."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax

from cellfactor.geometry._clusters import bisecting_kmeans, group_means
from cellfactor.geometry._points import unit_rows
from cellfactor.kernels import CPU, TINY, nearest

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry._expression import Floats

CLUSTER_SIZE = 25  # cells, whose mean has a fifth of one's noise
PARTNERS = 3  # a cluster is matched to a mix of this many in another batch, as no two batches are cut alike
OWN_EFFECT = 3.0  # of the squared shift between two batches: how far a type's own shift may differ from that
OUTLIER = 4.0  # of the usual such difference, beyond which two clusters are more likely different types
CONTRAST = 0.6  # of the squared shift: the variance that the matched clusters of both batches must share
SOFTNESS = 0.3  # of a cell's squared distance from its cluster's centre, over which it fades into the next
_MOST_A_BATCH, _MOST_IN_ALL, _FEWEST_A_BATCH = 40, 1000, 4  # clusters
_FEW_CELLS = 10  # a cluster of this many has half a say
_MIX_STEPS = 20


@dataclass(frozen=True)
class BatchClusters:
    """Small clusters, each within one batch."""

    centres: Floats
    batches: NDArray[np.intp]
    noise: float
    """A cell's mean squared distance from its centre."""

    @classmethod
    def of(cls, points: Floats, batches: NDArray[np.intp]) -> tuple[BatchClusters, NDArray[np.intp]]:
        """Cut each batch up, and return each point's cluster too."""
        members, owners = np.zeros(len(points), np.intp), list[int]()
        most = np.clip(_MOST_IN_ALL // (batches.max() + 1), _FEWEST_A_BATCH, _MOST_A_BATCH)
        for batch in np.unique(batches):
            own = points[rows := batches == batch]
            count = max(len(own) // CLUSTER_SIZE, min(_FEWEST_A_BATCH, len(own) // _FEW_CELLS))
            found = bisecting_kmeans(own, min(count, most))
            members[rows] = found + len(owners)
            owners += [batch] * (found.max() + 1)
        centres = group_means(points, members)
        return cls(
            centres, np.array(owners), float(((points - centres[members]) ** 2).sum(axis=1).mean()) + TINY
        ), members

    def memberships(self, points: Floats, batches: NDArray[np.intp] | None = None) -> sparse.csr_matrix:
        """Share each point among the nearest clusters: those of its own batch, if that is known."""
        parts = [(np.arange(len(points)), np.arange(len(self.centres)))]
        if batches is not None:
            parts = [(np.flatnonzero(batches == at), np.flatnonzero(self.batches == at)) for at in np.unique(batches)]
        entries = []
        for rows, own in parts:
            count = min(2 * PARTNERS, len(own))
            places, distances = nearest(CPU, CPU.floats(points[rows]), CPU.floats(self.centres[own]), count)
            weights = softmax(-(distances**2) / (SOFTNESS * self.noise), axis=1)
            entries.append((weights.ravel(), np.repeat(rows, count), own[places].ravel()))
        weights, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        return sparse.csr_matrix((weights, (rows, columns)), (len(points), len(self.centres)))


@dataclass(frozen=True)
class Matches:
    """Each pairs a cluster with a mix of another batch's, which are taken to be the same cells."""

    own: sparse.csr_matrix
    """Matches by clusters."""
    partners: sparse.csr_matrix
    weights: Floats
    overlaps: Floats
    """For each batch, the share of its cells that are matched in an average other one."""

    @classmethod
    def of(cls, clusters: BatchClusters, sizes: NDArray[np.intp], moved: Floats) -> Matches:
        """Match clusters that are mutually nearest once `moved`, as far as their batches' shift explains the gap."""
        batches, n_batches = clusters.batches, clusters.batches.max() + 1
        rows, others, partners = _mutual_mixes(moved, batches)
        pairs = np.unique(batches[rows] * n_batches + others, return_inverse=True)[1]
        ours, theirs, say = clusters.centres[rows], partners @ clusters.centres, sizes / (sizes + _FEW_CELLS)
        noise, full = clusters.noise * (1 / sizes[rows] + partners.power(2) @ (1 / sizes)), say[rows] * (partners @ say)
        fits = np.ones(len(rows))

        def in_pair(values: Floats) -> Floats:
            sums = sparse.csr_matrix((fits * full, (pairs, np.arange(len(rows)))), (len(rows), len(rows)))
            return (sums @ values / (np.asarray(sums.sum(axis=1)) + TINY))[pairs]

        for _ in range(3):
            shift = in_pair(ours - theirs)
            gaps, shifts = ((ours - theirs - shift) ** 2).sum(axis=1), (shift**2).sum(axis=1)
            usual = np.exp(in_pair(np.log(gaps + noise)[:, None]))[:, 0]
            fits = np.exp(-((gaps / np.minimum(OWN_EFFECT * shifts + noise, OUTLIER * usual)) ** 2))
        # Any population is nearest to some other. So batches must share contrasts beyond noise, or near their shift.
        sides = ours - in_pair(ours), theirs - in_pair(theirs)
        shared = np.min([in_pair(a * b).sum(axis=1) for a, b in combinations_with_replacement(sides, 2)], axis=0)
        fits *= shared > np.minimum(CONTRAST * shifts, clusters.noise)
        weights = fits * full
        matched = np.bincount(
            np.append(batches[rows], others), np.append(fits * sizes[rows], fits * (partners @ sizes)), n_batches
        )
        overlaps = matched / (2 * np.bincount(batches, sizes) * max(n_batches - 1, 1))
        own = sparse.identity(len(sizes), format="csr")[rows]
        return cls(own, partners, weights / np.maximum(own.T @ weights, 1)[rows], overlaps)

    @property
    def laplacian(self) -> Floats:
        """Clusters by clusters: the quadratic form of the gaps between the two sides."""
        gaps = self.own - self.partners
        return (gaps.T @ sparse.diags(self.weights / 2) @ gaps).toarray()


def _mutual_mixes(
    centres: Floats, batches: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp], sparse.csr_matrix]:
    """Return the cluster and the other batch of each match, and the mix of that batch's clusters that lies closest."""
    # By angle, since a cell's distance from the origin is mostly its depth.
    directions, everyone = unit_rows(centres), np.arange(len(centres))
    distances = np.where(batches[:, None] == batches, np.inf, cdist(directions, directions, "sqeuclidean"))
    columns = [np.flatnonzero(batches == batch) for batch in range(batches.max() + 1)]
    order = [own[distances[:, own].argsort(axis=1)[:, np.arange(PARTNERS).clip(0, len(own) - 1)]] for own in columns]
    candidates, is_near = np.stack(order, axis=1), np.zeros(distances.shape, bool)
    is_near[everyone[:, None, None], candidates] = True
    is_near[np.bincount(batches)[batches] == 1] = False  # a lone cluster has no contrast to share
    is_mutual = (is_near & is_near.T & (distances < 2))[everyone[:, None, None], candidates]
    rows, others = np.nonzero(is_mutual.any(axis=2))
    candidates, mixes = candidates[rows, others], is_mutual[rows, others] * 1.0

    # The mix follows the other batch's own variation, so that only the gap across it is left to correct.
    gaps = centres[candidates] - centres[rows, None]
    gram = gaps @ gaps.transpose(0, 2, 1)
    gram /= np.einsum("nii->n", gram)[:, None, None] / PARTNERS + TINY
    for _ in range(_MIX_STEPS):
        mixes /= mixes.sum(axis=1, keepdims=True)
        mixes *= np.exp(-2 * (gram @ mixes[..., None])[..., 0])
    mixes /= mixes.sum(axis=1, keepdims=True)
    places = np.repeat(np.arange(len(rows)), PARTNERS), candidates.ravel()
    return rows, others, sparse.csr_matrix((mixes.ravel(), places), (len(rows), len(centres)))
