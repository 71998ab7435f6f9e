"""Domains from the genes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from cellfactor.geometry import gene_moments, log_of_counts, unit_rows
from cellfactor.kernels import TINY
from cellfactor.methods import by_gene
from cellfactor.methods.domains._model import DomainModel, View
from cellfactor.methods.domains._pooling import fixed_draws
from cellfactor.solvers import truncated_svd

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Expression, Floats
    from cellfactor.kernels import Matrix
    from cellfactor.methods import Sample

_COMPONENTS, _OWN_COMPONENTS = 26, 10
_SVD_STEPS = 6
_DEPTHS = 12  # at which the effect of depth is worked out


@dataclass(frozen=True, kw_only=True)
class ExpressionModel(DomainModel):
    """Its view is a PCA of logged counts."""

    depth: np.float32
    """What each spot's counts are scaled to."""
    rates: Floats = by_gene()
    """Each gene's share of all counts."""
    means: Floats = by_gene()
    """Beyond what a spot's depth leads one to expect."""
    scales: Floats = by_gene()
    axes: Floats = by_gene()

    @classmethod
    def _learn_view(cls, sample: Sample, sketch: Sample, columns: NDArray[np.intp]) -> View:
        spots, device = sketch.expression, sample.expression.counts.device
        totals = device.to_host(spots.totals)
        depth, rates = np.float32(np.median(totals)), device.to_host(spots.counts.column_sums())[columns] / totals.sum()
        logged = _logged(spots, columns, depth).persist()
        means, squares = gene_moments(logged)
        # Half way to equal variances: rare genes tell layers apart, but most of their variance is noise.
        scales = ((np.maximum(squares - means**2, 0) + 1e-4) ** -0.25).astype(np.float32)
        axes = _axes(logged.scale_columns(scales), sketch.space.sections, _COMPONENTS)
        places, expected = _depth_effects(totals, depth, rates)
        means = (means - np.ravel(places.mean(axis=0)) @ expected).astype(np.float32)
        logs = _Logs(depth, rates, means, scales)
        return View(logs.along(sample.expression, columns, axes), {**logs._asdict(), "axes": axes}, has_batches=True)

    def _view(self, sample: Sample, sketch: Sample) -> tuple[Floats, Floats]:
        columns, logs = self.columns(sample.expression), _Logs(self.depth, self.rates, self.means, self.scales)
        scaled = _logged(sketch.expression, columns, self.depth).scale_columns(self.scales)
        own, inverse = _axes(scaled, sketch.space.sections, _OWN_COMPONENTS), np.linalg.pinv(self.axes, 1e-3)
        points = logs.along(sample.expression, columns, np.column_stack([inverse.T, own - self.axes @ (inverse @ own)]))
        return points[:, : len(inverse)], points[:, len(inverse) :]

    @staticmethod
    def _evened(points: Floats) -> Floats:
        """Keep each spot's direction. Its length is mostly its depth, or one large cell."""
        return unit_rows(points)


class _Logs(NamedTuple):
    """The fields of the model that turn counts into centred, scaled logs."""

    depth: np.float32
    rates: Floats
    means: Floats
    scales: Floats

    def along(self, spots: Expression, columns: NDArray[np.intp], axes: Floats) -> Floats:
        device, axes = spots.counts.device, axes * self.scales[:, None]
        points = device.to_host(_logged(spots, columns, self.depth).dot(device.floats(axes)))
        places, expected = _depth_effects(device.to_host(spots.totals), self.depth, self.rates)
        points -= places @ ((expected + self.means) @ axes).astype(np.float32)
        return points


def _logged(spots: Expression, columns: NDArray[np.intp], depth: np.float32) -> Matrix:
    return spots.counts.take_columns(columns).scale_rows(depth / spots.totals).map_values(log_of_counts)


def _axes(matrix: Matrix, sections: NDArray[np.intp], count: int) -> Floats:
    """Find the main axes within sections, so that most of what differs between them stays out of the view."""
    rank, groups = min(count, *matrix.shape), matrix.device.floats(sections[:, None] == np.arange(sections.max() + 1))
    found = truncated_svd(matrix.persist(), rank, fixed_draws(), n_iter=_SVD_STEPS, groups=groups)
    return matrix.device.to_host(found.loadings)


def _depth_effects(totals: Floats, depth: np.float32, rates: Floats) -> tuple[sparse.csr_matrix, Floats]:
    """Return spots by a few depths, and those by the logs that Poisson counts of average tissue have there.

    Zeros lower a mean of logs, so without this the shallow part of a slide would be a domain.
    """
    grid = np.geomspace(totals.min(), 1.001 * totals.max(), _DEPTHS)
    counts, steps = grid[:, None] * rates + TINY, depth / grid[:, None]
    seen = -np.expm1(-counts)
    mean = counts / seen  # of the counts above zero
    expected = seen * (np.log1p(steps * mean) - mean * (1 + counts - mean) * (steps / (1 + steps * mean)) ** 2 / 2)
    part, lower = np.modf(np.interp(np.log(totals), np.log(grid), np.arange(_DEPTHS)).clip(0, _DEPTHS - 1.001))
    weights, places = np.column_stack([1 - part, part]).astype(np.float32), lower.astype(np.int32)[:, None] + [0, 1]
    starts = 2 * np.arange(len(totals) + 1)
    return sparse.csr_matrix((weights.ravel(), places.ravel(), starts), (len(totals), _DEPTHS)), expected
