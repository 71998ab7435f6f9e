"""Averages each spot with those around it, as far as the tissue's own grain allows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from cellfactor.geometry import group_means, row_shares
from cellfactor.kernels import TINY, as_matrix

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats, Space
    from cellfactor.kernels import Array, Device, Matrix

MOST_AXES = 15
NOISE_WEIGHT = 2.0  # noise costs more than blur does: it scatters a whole domain, and blur only moves a border
BORDER = 3.0  # of the mean squared difference between neighbours: beyond it, two are of different tissue
_SPARE_AXES = 2  # beyond those that pass the test for a pattern, since the next ones only just fail it
_PATTERNED = 0.2  # the correlation between neighbours along a layer that is one spot thick
_BEYOND = 2.2  # a neighbour is this many times as far from a spot as the end of two steps is beyond it
_STEPS = (0.2, 0.25, 0.33, 0.5, 0.65, *[0.8] * 30)  # the part of a spot that each takes from its neighbours
_FEWEST_NEIGHBORS = 4
_ROWS_AT_ONCE = 10_000
_PROBED = 20_000  # values of made-up noise, which tell what the steps leave of real noise


class Pooled(NamedTuple):
    """Points after averaging."""

    points: Floats
    noise: Floats
    """The covariance of the noise that is left in them."""
    n_spots: float
    """How many spots a plain mean would need, to remove as much noise."""


@dataclass(frozen=True)
class Neighborhoods:
    """The mean over each spot's neighbours, as a matrix on a device."""

    around: Matrix
    returns: float
    """The chance that two steps lead back to the same spot."""
    chance: float
    """The standard deviation of the correlation between neighbours, where there is no pattern."""

    @classmethod
    def of(cls, space: Space, device: Device) -> Neighborhoods:
        """Link the spots."""
        links = space.connectivities(_FEWEST_NEIGHBORS)
        assert links is not None
        return cls._linked(row_shares(links), device)

    @classmethod
    def _linked(cls, shares: sparse.csr_matrix, device: Device) -> Neighborhoods:
        n_spots = shares.shape[0]
        first = shares[:_PROBED]
        returns = first.multiply(shares[:, :_PROBED].T).sum() / first.shape[0]
        chance = np.sqrt((first.data @ first.data / first.shape[0] + returns) / n_spots)
        return cls(as_matrix(shares, device).persist(), float(returns), float(chance))

    def _covariance(self, left: Array, right: Array) -> Floats:
        product = self.around.device.to_host(left.T @ right).astype(np.float64) / len(left)
        return (product + product.T) / 2

    def _centred(self, points: Floats, sections: NDArray[np.intp]) -> Array:
        return self.around.device.floats(points - group_means(points, sections)[sections])

    def blurred(self, points: Floats, rows: NDArray[np.bool_] | None = None) -> Floats:
        """Average each spot, or some, with its neighbours once."""
        around, own = (self.around, points) if rows is None else (self.around.take_rows(rows), points[rows])
        return 0.25 * own + 0.75 * around.device.to_host(around.dot(around.device.floats(points)))

    def pattern(self, points: Floats, sections: NDArray[np.intp]) -> Floats:
        """Return, around each spot, the squared distance from its section's mean that neighbours share."""
        own = self._centred(points, sections)
        products = (own * self.around.dot(own)).sum(axis=1, keepdims=True)
        return self.around.device.to_host(self.around.dot(self.around.dot(products)))[:, 0]

    def patterned_axes(self, points: Floats, sections: NDArray[np.intp]) -> Floats:
        """Return the axes of centred points that neighbours share most, or none if chance explains them."""
        own = self._centred(points, sections)
        total, shared = self._covariance(own, own), self._covariance(own, self.around.dot(own))
        variances, axes = np.linalg.eigh(total)
        whiten = (axes / np.sqrt(variances.clip(TINY)))[:, variances > 1e-5 * variances.max(initial=0) + TINY]
        correlations = np.linalg.eigvalsh(whiten.T @ shared @ whiten)
        # The largest of many chance correlations grows with the root of their number.
        count = int((np.abs(correlations) > self.chance * (np.sqrt(2 * len(correlations)) + 3)).sum())
        strengths, axes = np.linalg.eigh(shared)
        count = min(count + _SPARE_AXES, MOST_AXES) if count else 0
        return axes[:, np.argsort(-np.abs(strengths))[:count]].astype(np.float32)

    def _noise(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the axes' variances, and the covariance of their noise.

        Noise is the variance that is left when the covariance between spots is followed back to a distance of zero.
        """
        own = self.around.device.floats(points - points.mean(axis=0))
        near = self.around.dot(own)
        total, first, second = (self._covariance(own, side) for side in (own, near, self.around.dot(near)))
        second = (second - self.returns * total) / (1 - self.returns + TINY)
        variances, local = np.diag(total) + TINY, total - first
        shares = np.diag(local - _BEYOND * (first - second)) / variances
        shares[np.diag(first) < -_PATTERNED * variances] = 0  # thin layers that alternate
        scales = np.sqrt(shares.clip(0.02, 1) * variances / (np.diag(local).clip(0) + TINY))
        return variances, local * np.outer(scales, scales)

    def _without_borders(self, points: Floats) -> Neighborhoods:
        """Cut the links across which the tissue changes by far more than noise, so that a thin layer stays sharp."""
        own = self.around.device.floats(points - points.mean(axis=0))
        variances, shared = (np.diag(self._covariance(own, side)) for side in (own, self.around.dot(own)))
        del own
        if not (sharp := np.abs(shared) > _PATTERNED * variances).any():
            return self
        points, limit, parts = points[:, sharp], 2 * BORDER * (variances - shared)[sharp].sum(), []
        links = self.around.to_scipy()
        for start in range(0, len(points), _ROWS_AT_ONCE):
            part = links[start : start + _ROWS_AT_ONCE]
            rows = np.repeat(np.arange(part.shape[0]), np.diff(part.indptr))
            gaps = points.take(rows + start, axis=0) - points.take(part.indices, axis=0)
            is_alike = np.einsum("ij,ij->i", gaps, gaps) < limit
            # A layer has two like neighbours or more. A spot with fewer is a stray, and goes with those around it.
            part.data *= is_alike | (np.bincount(rows, is_alike, part.shape[0]) < 2)[rows]
            parts.append(normalize(part, "l1", copy=False))
        del links
        return self._linked(sparse.vstack(parts, format="csr"), self.around.device)

    def pool(self, points: Floats) -> Pooled:
        """Average until the estimated error, of noise and blur together, stops falling (Stein 1981)."""
        if not points.shape[1]:
            return Pooled(points, np.zeros((0, 0)), 1.0)
        own = self._without_borders(points)
        (variances, noise), around = own._noise(points), own.around
        device, (n_spots, n_axes), shares = around.device, points.shape, np.diag(noise) / variances
        weighed = variances @ (NOISE_WEIGHT * shares / (1 + (NOISE_WEIGHT - 1) * shares))
        probes = fixed_draws().choice(np.array([-1, 1], np.float32), (n_spots, min(-(-_PROBED // n_spots), 64)))
        start = device.floats(np.column_stack([points, probes]))
        pooled, least = start, 2 * weighed
        for step in _STEPS:
            moved = around.dot(pooled)
            moved -= pooled
            moved *= step
            moved += pooled
            gaps = (moved - start)[:, :n_axes]
            blur = float(device.xp.einsum("ij,ij->", gaps, gaps)) / n_spots
            del gaps
            if (risk := blur + 2 * weighed * float((moved[:, n_axes:] * start[:, n_axes:]).mean())) >= least:
                break
            pooled, least = moved, risk
        left = float((pooled[:, n_axes:] ** 2).mean())
        return Pooled(np.ascontiguousarray(device.to_host(pooled[:, :n_axes])), noise * left, 1 / left)


def fixed_draws() -> np.random.Generator:
    """Return numbers that are the same for every seed. Those of a common seed might be the user's positions."""
    return np.random.default_rng(0xD0A1)
