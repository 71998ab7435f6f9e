"""GPNMF as published, and the least-squares family that its paper compares it with."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cellfactor.input._graphs import gaussian_graph, neighbor_distances
from cellfactor.solvers import Factors, Graph, LeastSquares, Stop, make_start
from cellfactor.tl._embed.model import Embedding

if TYPE_CHECKING:
    from collections.abc import Mapping

    import numpy as np
    from scipy import sparse

    from cellfactor.input._landscape import Floats
    from cellfactor.kernels import Matrix

_LOSSES: dict[str, dict[str, Any]] = {
    "paper": {"reweight": "gamma_poisson"},
    "masked": {"masked": True},
    "rnmf": {"reweight": "plain"},
    "rgnmf": {"reweight": "plain"},
}


def _solver(
    matrix: Matrix, links: sparse.csr_matrix | None, settings: Mapping[str, Any], **options: Any
) -> LeastSquares:
    if links is None and settings["graph_weight"] > 0:
        links = gaussian_graph(neighbor_distances(matrix.device, matrix, int(settings["n_neighbors"])), mutual=False)
    graph = None if links is None else Graph(links, matrix.device)
    options |= _LOSSES.get(settings["flavor"], {})
    return LeastSquares(matrix, True, graph=graph, graph_weight=float(settings["graph_weight"]), **options)


def fit_family(
    matrix: Matrix,
    rank: int,
    links: sparse.csr_matrix | None,
    settings: Mapping[str, Any],
    rng: np.random.Generator,
    stop: Stop,
) -> Embedding:
    """Fit logged counts whose rows have unit length."""
    result = _solver(matrix, links, settings).run(make_start(matrix, rank, "nndsvda", rng)).advance(stop).result()
    return Embedding(result, result.scores, {"loadings": result.loadings})


def project_family(matrix: Matrix, loadings: Floats, settings: Mapping[str, Any], stop: Stop) -> Embedding:
    """Fit new cells' scores under the same loss, starting from plain least squares."""
    start = Factors(matrix.xp.zeros((matrix.shape[0], loadings.shape[1]), "f"), matrix.device.floats(loadings))
    scores = LeastSquares(matrix, fixed_loadings=True).run(start).advance(Stop(10, 0)).state.scores
    start = start._replace(scores=scores + 0.05 * scores.mean())
    result = _solver(matrix, None, settings, fixed_loadings=True).run(start).advance(stop).result()
    return Embedding(result, result.scores, {"loadings": loadings})
