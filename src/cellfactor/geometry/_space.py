"""Spot positions, and the mixing between nearby spots."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.optimize import brentq
from scipy.spatial import KDTree

from cellfactor.geometry._graphs import MAX_EDGES, row_shares, subgraph
from cellfactor.geometry._points import renumbered

if TYPE_CHECKING:
    from numpy.typing import NDArray

_CUTOFF = float(np.log(1e3))  # weights under 1e-3 are zero
_SAMPLE = 2000


def check_tau(tau: float) -> None:
    """Refuse a `tau` that is no share."""
    if isinstance(tau, str) or not 0 < tau <= 1:
        raise ValueError(f"tau must be a number above 0 and at most 1, not {tau!r}. A tau of 1 turns mixing off.")


def _sample(tree: KDTree) -> NDArray[np.float64]:
    return tree.data[:: max(1, tree.n // _SAMPLE)]


def _spacing(tree: KDTree, reach: float) -> float:
    """Measure the usual distance to the nearest spot at another position."""
    gaps = tree.query(_sample(tree), k=8, distance_upper_bound=reach)[0]
    gaps = np.where(gaps > 0, gaps, np.inf).min(axis=1)
    return float(np.median(gaps[gaps < np.inf])) if (gaps < np.inf).any() else 1.0


class _Layout:
    """Where the spots lie, in units of their usual spacing, with the sections held apart."""

    def __init__(self, positions: NDArray[np.float64], sections: NDArray[np.intp]) -> None:
        if sections.any():  # each section may have a unit of its own
            positions = positions.copy()
            for rows in np.split(np.argsort(sections, kind="stable"), np.cumsum(np.bincount(sections))[:-1]):
                own = positions[rows] - positions[rows].min(axis=0)
                positions[rows] = own / _spacing(KDTree(own, balanced_tree=False), np.inf)
        positions = positions - positions.min(axis=0)
        positions /= positions.max() or 1
        # One more axis puts each section out of the others' reach, so one tree serves them all.
        self._tree = KDTree(np.column_stack([positions, 1e3 * sections]), balanced_tree=False)
        self._sample, self._spacing = _sample(self._tree), _spacing(self._tree, 2.0)

    def connectivities(self, fewest: int) -> sparse.csr_matrix:
        """Link each spot to the ring around it: six spots on a hexagonal grid, and eight on a square one.

        A spot with under `fewest` links also gets a one-way link to each of that many nearest.
        """
        gaps = self._tree.query(self._sample, k=5, distance_upper_bound=2.0)[0][:, -1]
        gaps = gaps[(gaps > 0) & (gaps < np.inf)]
        pairs = self._pairs(
            1.5 * (float(np.median(gaps)) if len(gaps) else self._spacing), "Thin out the densest spots"
        )
        links = pairs.links(0.25)
        if not len(lonely := np.flatnonzero(links.getnnz(axis=1) < fewest)):
            return links
        places = self._tree.query(self._tree.data[lonely], k=fewest + 1, distance_upper_bound=2.0)[1]
        rows, ranks = np.nonzero((places < self._tree.n) & (places != lonely[:, None]))
        weights = np.full(len(rows), np.exp(-0.25 * _CUTOFF), np.float32)  # as at the ring's edge
        return links.maximum(sparse.csr_matrix((weights, (lonely[rows], places[rows, ranks])), links.shape))

    def _pairs(self, radius: float, cure: str) -> _Pairs:
        if self._tree.query_ball_point(self._sample, radius, return_length=True).mean() * self._tree.n > MAX_EDGES:
            raise ValueError(f"Mixing would link over {MAX_EDGES:,} pairs of spots. {cure}, or tau=1 for no mixing.")
        return _Pairs(self._tree, radius)

    def mixing(self, tau: float) -> sparse.csr_matrix:
        """Build `S`: Gaussian weights, rows scaled to sum to one, with the width that makes the mean diagonal `tau`."""
        check_tau(tau)
        n_spots = self._tree.n
        if tau == 1:
            return sparse.identity(n_spots, np.float32, "csr")
        radius = 2.5 * self._spacing
        while True:
            pairs = self._pairs(radius, "Use a larger tau")
            if pairs.mean_diagonal(1.0) <= tau:
                break
            if radius > 50:
                raise ValueError(f"tau={tau} cannot be reached: the sections have too few spots. Use a larger tau.")
            radius *= 1.5
        if (most := pairs.mean_diagonal(1e12)) < tau:
            raise ValueError(
                f"tau={tau} cannot be reached: spots at one position always mix, which leaves at most {most:.3f}. "
                "Use a smaller tau, or 1 for no mixing; if these are several slides, pass library_key."
            )
        return pairs.shares(
            np.exp(brentq(lambda log: pairs.mean_diagonal(np.exp(log)) - tau, 0, np.log(1e12), xtol=1e-7))
        )


class _Pairs:
    """The pairs of spots within a radius. At a sharpness of one, the weights reach the cutoff at that radius."""

    def __init__(self, tree: KDTree, radius: float) -> None:
        self.n_spots = tree.n
        self.first, self.second = tree.query_pairs(radius, output_type="ndarray").T.astype(np.int32)
        self.exponents = sum((axis[self.first] - axis[self.second]) ** 2 for axis in tree.data.T) * _CUTOFF / radius**2

    def _weights(self, sharpness: float) -> NDArray[np.float64]:
        exponents = self.exponents * sharpness
        return np.exp(-np.minimum(exponents, _CUTOFF)) * (exponents <= _CUTOFF)

    def mean_diagonal(self, sharpness: float) -> float:
        weights = self._weights(sharpness)
        return float(
            np.mean(1 / (1 + sum(np.bincount(side, weights, self.n_spots) for side in (self.first, self.second))))
        )

    def links(self, sharpness: float) -> sparse.csr_matrix:
        upper = sparse.csr_matrix(
            (self._weights(sharpness), (self.first, self.second)), (self.n_spots,) * 2, np.float32
        )
        return upper + upper.T

    def shares(self, sharpness: float) -> sparse.csr_matrix:
        return row_shares(self.links(sharpness) + sparse.identity(self.n_spots))


@dataclass(frozen=True)
class Space:
    """Which spots are neighbours: by their positions, by a stored graph, or not at all."""

    sections: NDArray[np.intp]
    positions: NDArray[np.float64] | None = None
    links: sparse.csr_matrix | None = None

    def take_rows(self, keep: NDArray[np.bool_]) -> Space:
        """Keep some spots."""
        positions = None if self.positions is None else self.positions[keep]
        return Space(renumbered(self.sections[keep]), positions, subgraph(self.links, keep))

    @property
    def stored_tau(self) -> float | None:
        """The mean diagonal of a stored mixing matrix. A plain graph has no diagonal."""
        if self.links is None or not self.links.diagonal().all():
            return None
        return float(row_shares(self.links).diagonal().mean())

    def connectivities(self, fewest: int = 0) -> sparse.csr_matrix | None:
        """Return the links between spots, if there are any."""
        return self.links if self.positions is None else _Layout(self.positions, self.sections).connectivities(fewest)

    def mixing(self, tau: float) -> sparse.csr_matrix:
        """Return `S`. A stored mixing matrix already is `S`, and a plain graph shares `1 - tau` among its links."""
        own = sparse.identity(len(self.sections), np.float32, "csr")
        if self.links is None:
            return own if self.positions is None else _Layout(self.positions, self.sections).mixing(tau)
        shares = row_shares(self.links)
        return shares if self.stored_tau is not None and tau < 1 else row_shares(tau * own + (1 - tau) * shares)
