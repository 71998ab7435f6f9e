"""Domains from what the user has found in each spot: cell types, their proportions, or an embedding."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from cellfactor.kernels import as_matrix, summarize
from cellfactor.methods.domains._model import DomainModel, View
from cellfactor.methods.domains._pooling import fixed_draws
from cellfactor.solvers import truncated_svd

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.methods import Sample

_COMPONENTS = 34


@dataclass(frozen=True, kw_only=True)
class NicheModel(DomainModel):
    """Its view is a PCA of the sample's representation."""

    needs_counts: ClassVar[bool] = False

    features: NDArray[np.object_]
    """The representation's columns."""
    feature_means: Floats
    feature_axes: Floats

    @classmethod
    def _learn_view(cls, sample: Sample, sketch: Sample, columns: NDArray[np.intp]) -> View:
        assert sample.representation is not None
        (values, names), device = sample.representation, sample.expression.counts.device
        matrix = as_matrix(values, device).persist()
        ones = device.xp.ones((matrix.shape[0], 1), np.float32)
        points, axes = map(
            device.to_host, truncated_svd(matrix, min(_COMPONENTS, *matrix.shape), fixed_draws(), groups=ones)
        )
        fields = {
            "features": names,
            "feature_means": device.to_host(matrix.column_sums()) / len(ones),
            "feature_axes": axes,
        }
        # Sections that differ in their shares of types really do.
        are_shares = summarize(matrix).smallest >= 0 and float(matrix.row_sums().max()) < 1.001
        return View(points, fields, has_batches=not are_shares)

    def _view(self, sample: Sample, sketch: Sample) -> tuple[Floats, Floats]:
        assert sample.representation is not None
        (values, names), axes = sample.representation, dict(zip(self.features, self.feature_axes, strict=True))
        own = np.array([axes.get(name, np.zeros(self.feature_axes.shape[1], np.float32)) for name in names])
        unseen = values @ np.array([[name not in axes] for name in names], np.float32)
        return values @ own - self.feature_means @ self.feature_axes, unseen
