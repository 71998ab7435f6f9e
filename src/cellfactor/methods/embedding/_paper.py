"""GPNMF as published, and the least-squares family that its paper compares it with."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor._names import numbered_factors
from cellfactor.geometry import gaussian_graph, neighbor_count, neighbor_distances, top_genes, variability
from cellfactor.methods import History
from cellfactor.methods.embedding._model import Embedding, EmbeddingModel, EmbeddingSettings
from cellfactor.solvers import Factors, Graph, LeastSquares, Stop, check_rank, make_start

if TYPE_CHECKING:
    from collections.abc import Callable

    from scipy import sparse

    from cellfactor.kernels import Matrix
    from cellfactor.methods import Sample

_LOSSES: dict[str, dict[str, Any]] = {
    "paper": {"reweight": "gamma_poisson"},
    "masked": {"masked": True},
    "rnmf": {"reweight": "plain"},
    "rgnmf": {"reweight": "plain"},
}


class PaperModel(EmbeddingModel):
    """Least squares on logged counts whose rows have unit length."""

    @classmethod
    def fit(
        cls,
        sample: Sample,
        rank: int | None,
        settings: EmbeddingSettings,
        rng: np.random.Generator,
        progress: Callable[[], object],
    ) -> Embedding:
        scores = variability([sample.expression], [np.arange(len(sample.expression.genes))])
        columns = top_genes(scores, sample.expression.genes, settings.n_top_genes, sample.mask)
        sample = sample.expressing(columns)
        cells = sample.expression
        matrix = cells.unit_logged(columns).persist()
        rank = min(math.isqrt(len(columns)), matrix.shape[0]) if rank is None else rank
        check_rank(rank, matrix.shape, ("cells", "genes"))
        settings = replace(settings, n_neighbors=neighbor_count(settings.n_neighbors, matrix.shape[0]))
        run = _solver(matrix, sample.connectivities, settings).run(make_start(matrix, rank, "nndsvda", rng))
        result = run.advance(settings.stop(progress)).result()
        genes = cells.genes[columns].to_numpy()
        model = cls(settings=settings, factors=numbered_factors(rank), genes=genes, loadings=result.loadings)
        return model.embedding(cells, result.scores, result.scores, History.of(result))

    def project(self, sample: Sample, rng: np.random.Generator, stop: Stop) -> Embedding:
        columns = self.columns(sample.expression)
        cells = sample.expressing(columns).expression
        matrix = cells.unit_logged(columns).persist()
        start = Factors(matrix.xp.zeros((matrix.shape[0], len(self.factors)), "f"), matrix.device.floats(self.loadings))
        scores = LeastSquares(matrix, fixed_loadings=True).run(start).advance(Stop(10, 0)).state.scores
        start = start._replace(scores=scores + 0.05 * scores.mean())
        result = _solver(matrix, None, self.settings, fixed_loadings=True).run(start).advance(stop).result()
        return self.embedding(cells, result.scores, result.scores, History.of(result))


def _solver(
    matrix: Matrix, links: sparse.csr_matrix | None, settings: EmbeddingSettings, **options: Any
) -> LeastSquares:
    if links is None and settings.graph_weight > 0:
        links = gaussian_graph(neighbor_distances(matrix.device, matrix, settings.n_neighbors), mutual=False)
    graph = None if links is None else Graph(links, matrix.device)
    options |= _LOSSES.get(settings.flavor, {})
    return LeastSquares(matrix, True, graph=graph, graph_weight=float(settings.graph_weight), **options)
