"""A model that calls each cell by its largest least-squares score: the paper's, and the default of format version 1."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from cellfactor._names import named_categories
from cellfactor.methods import History, by_gene
from cellfactor.methods.annotation._model import Annotation, AnnotationModel
from cellfactor.solvers import Factors, LeastSquares

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Expression, Floats
    from cellfactor.methods import Sample
    from cellfactor.solvers import Factorization, Stop

_SHARPNESS = 1.5  # the power of the scores whose shares serve as a confidence


@dataclass(frozen=True, kw_only=True)
class LeastSquaresModel(AnnotationModel):
    """Loadings, and the measure in which a cell is compared with them."""

    spreads: Floats = by_gene()
    """What each gene is divided by."""
    nuisance: Floats = by_gene()
    """Directions `N` of variation within types: a residual is measured by `I - N Nᵀ`."""

    def project(self, sample: Sample, rng: np.random.Generator, stop: Stop) -> Annotation:
        result = self.score(sample.expression, stop)
        return self.call(sample.expression, result.scores, History.of(result))

    def take_genes(self, places: NDArray[np.intp]) -> Self:
        part = super().take_genes(places)
        if not self.nuisance.size:
            return part
        # `I - N Nᵀ` is an inverse covariance, so genes must be dropped from the covariance and not from it.
        variances, axes = np.linalg.eigh(self.nuisance.T @ self.nuisance)
        roots = part.nuisance @ axes / np.sqrt(np.maximum(1 - variances, 1e-6))
        variances, axes = np.linalg.eigh(roots.T @ roots)
        return replace(part, nuisance=roots @ axes / np.sqrt(1 + variances))

    def score(self, cells: Expression, stop: Stop) -> Factorization:
        """Find the scores that best rebuild each cell, the nuisance directions being nearly free."""
        device = cells.counts.device
        scaled = cells.logged(self.columns(cells)).scale_columns(1 / self.spreads).persist()
        alive = np.flatnonzero(self.loadings.any(axis=0))  # of a whole database, most types are not
        loadings = device.floats((self.loadings / self.spreads[:, None])[:, alive])
        nuisance = device.floats(self.nuisance) if self.nuisance.size else None
        start = Factors(device.xp.zeros((scaled.shape[0], loadings.shape[1]), np.float32), loadings)
        result = LeastSquares(scaled, fixed_loadings=True, nuisance=nuisance).run(start).advance(stop).result()
        scores = np.zeros((len(result.scores), self.loadings.shape[1]), np.float32)
        scores[:, alive] = result.scores
        return replace(result, scores=scores)

    def call(
        self,
        cells: Expression,
        scores: Floats,
        history: History,
        labels: NDArray[np.intp] | None = None,
    ) -> Annotation:
        """Call each cell by its largest score."""
        n_types, empty = len(self.factors), ~cells.by_obs(cells.expresses(self.columns(cells)))
        scores = cells.by_obs(scores) * ~empty[:, None]
        largest, best = scores.max(axis=1, keepdims=True), scores.argmax(axis=1)
        codes = np.where((largest[:, 0] > 0) & (best < n_types), best, -1)
        odds = (scores / np.where(largest > 0, largest, 1)) ** _SHARPNESS
        named, disputed = scores[:, :n_types].argmax(axis=1), None
        if labels is not None:
            labels = cells.by_obs(labels, -1)
            disputed = (labels >= 0) & (labels != codes)
        return Annotation(
            model=self,
            history=history,
            scores=scores[:, :n_types],
            empty=empty,
            calls=named_categories(codes, self.factors),
            confidence=odds[np.arange(len(odds)), named] / np.maximum(odds.sum(axis=1), 1),
            disputed=disputed,
        )
