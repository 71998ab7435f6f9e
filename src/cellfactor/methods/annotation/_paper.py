"""scANMF as published."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor.geometry import gaussian_graph, neighbor_count, neighbor_distances, top_genes, variability
from cellfactor.methods import History, Settings
from cellfactor.methods.annotation._least_squares import LeastSquaresModel
from cellfactor.methods.annotation._model import Annotation
from cellfactor.solvers import Graph, LeastSquares, check_rank, make_start

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import NDArray

    from cellfactor.methods import Evidence, Sample
    from cellfactor.solvers import Factorization

_FOLDS = 5
_GRID = {"marker_weight": (1e2, 1e3, 1e4, 1e5), "label_weight": (1e2, 1e3, 1e4, 1e5), "graph_weight": (0.1, 1, 10, 100)}


@dataclass(frozen=True)
class PaperSettings(Settings):
    """The published ones."""

    flavor: str = "paper"
    max_iter: int = 50
    tol: float = 1e-4
    n_top_genes: int = 1000
    n_neighbors: int | None = None
    """By default a third of the cells, and at most 1,000."""
    sparsity_weight: float = 50.0
    marker_weight: float = 1e4
    label_weight: float = 1e4
    graph_weight: float = 10.0
    search_weights: bool = False


class PaperModel(LeastSquaresModel):
    """Free loadings, with penalties on whatever contradicts the markers and the labels."""

    @classmethod
    def fit(
        cls,
        sample: Sample,
        evidence: Evidence,
        settings: PaperSettings,
        rng: np.random.Generator,
        progress: Callable[[], object],
    ) -> Annotation:
        """Fit the query stacked on the reference."""
        query, links, mask, stop = sample.expression, sample.connectivities, sample.mask, settings.stop(progress)
        reference, device, n_types = evidence.reference, query.counts.device, len(evidence.types)
        marked = np.zeros((len(query.genes), n_types), bool) if evidence.markers is None else evidence.markers > 0
        everything = np.arange(len(query.genes))
        if reference is None:
            scores = variability([query], [everything])
        else:
            shared = reference.columns >= 0
            scores = np.full(len(query.genes), -np.inf)
            scores[shared] = variability([query, reference.expression], [everything[shared], reference.columns[shared]])
        columns = top_genes(scores, query.genes, settings.n_top_genes, mask, marked.sum(axis=1) > 0)

        matrix, labels = query.logged(columns), evidence.labels
        if labels is None:
            labels = np.full(matrix.shape[0], -1)
        if reference is not None:
            if links is not None:
                raise ValueError(
                    "flavor='paper' needs a graph that holds the reference's cells too. Leave out neighbors_key."
                )
            matrix = matrix.stack(reference.expression.logged(reference.columns[columns]))
            labels = np.concatenate([labels, reference.labels])
        check_rank(n_types, matrix.shape, ("cells", "genes"), "Name fewer types")
        matrix = matrix.persist()
        if links is None and (settings.graph_weight > 0 or settings.search_weights):
            usual = max(1, min(len(labels) // 3, 1000))
            n_neighbors = neighbor_count(usual if settings.n_neighbors is None else settings.n_neighbors, len(labels))
            settings = replace(settings, n_neighbors=n_neighbors)
            links = gaussian_graph(neighbor_distances(device, matrix, n_neighbors), mutual=True)
        graph = None if links is None else Graph(links, device)
        foreign_genes = marked[columns].any(axis=1, keepdims=True) & ~marked[columns]
        start = make_start(matrix, n_types, "random", rng)

        def solve(labels: NDArray[np.intp], weights: PaperSettings) -> Factorization:
            foreign_cells = (labels[:, None] >= 0) & (labels[:, None] != np.arange(n_types))
            solver = LeastSquares(
                matrix,
                multiplicative=True,
                loading_penalty=device.floats(settings.sparsity_weight + weights.marker_weight * foreign_genes),
                score_penalty=device.floats(weights.label_weight * foreign_cells),
                graph=graph,
                graph_weight=weights.graph_weight,
            )
            return solver.run(start).advance(stop).result()

        if settings.search_weights:
            names = [name for name in _GRID if name != "marker_weight" or foreign_genes.any()]
            settings = _search(solve, settings, labels, names, rng)
        result = solve(labels, settings)
        model = cls(
            settings=settings,
            factors=evidence.types,
            genes=query.genes[columns].to_numpy(),
            loadings=result.loadings,
            spreads=np.ones(len(columns), np.float32),
            nuisance=np.zeros((len(columns), 0), np.float32),
        )
        return model.call(query, result.scores[: len(sample.batches)], History.of(result), evidence.labels)


def _search(
    solve: Callable[[NDArray[np.intp], PaperSettings], Factorization],
    settings: PaperSettings,
    labels: NDArray[np.intp],
    names: list[str],
    rng: np.random.Generator,
) -> PaperSettings:
    """Pick weights by cross-validation on the labels: over powers of ten, then half a power around the best."""
    known = np.flatnonzero(labels >= 0)
    if len(known) < _FOLDS:
        raise ValueError(f"search_weights needs at least {_FOLDS} labelled cells. Pass labels_key or a reference.")
    folds = np.array_split(rng.permutation(known), _FOLDS)

    def with_weights(values: tuple[float, ...]) -> PaperSettings:
        weights: dict[str, Any] = dict(zip(names, map(float, values), strict=True))
        return replace(settings, **weights)

    def correct(values: tuple[float, ...]) -> int:
        hits = 0
        for fold in folds:
            hidden = labels.copy()
            hidden[fold] = -1
            scores = solve(hidden, with_weights(values)).scores
            hits += int((scores[fold].argmax(axis=1) == labels[fold]).sum())
        return hits

    coarse = max(product(*(_GRID[name] for name in names)), key=correct)
    fine = max(product(*((value, value / 10**0.5, value * 10**0.5) for value in coarse)), key=correct)
    return with_weights(fine)
