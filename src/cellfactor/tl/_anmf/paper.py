"""scANMF as published."""

from __future__ import annotations

from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor.input._graphs import gaussian_graph, neighbor_distances
from cellfactor.input._selection import top_genes, variability
from cellfactor.solvers import Graph, LeastSquares, check_rank, make_start
from cellfactor.tl._anmf.model import Annotation

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from numpy.typing import NDArray
    from scipy import sparse

    from cellfactor.input._evidence import Evidence
    from cellfactor.input._expression import Expression
    from cellfactor.solvers import Factorization, Stop

    Solve = Callable[[NDArray[np.intp], Mapping[str, float]], Factorization]

_FOLDS = 5
_GRID = {"marker_weight": (1e2, 1e3, 1e4, 1e5), "label_weight": (1e2, 1e3, 1e4, 1e5), "graph_weight": (0.1, 1, 10, 100)}


def fit_published(
    query: Expression,
    evidence: Evidence,
    mask: NDArray[np.bool_] | None,
    links: sparse.csr_matrix | None,
    settings: dict[str, Any],
    rng: np.random.Generator,
    stop: Stop,
) -> Annotation:
    """Fit the query stacked on the reference. A search leaves the weights that it chose in `settings`."""
    reference, device, n_types = evidence.reference, query.counts.device, len(evidence.types)
    marked = np.zeros((len(query.genes), n_types), bool) if evidence.markers is None else evidence.markers > 0
    everything = np.arange(len(query.genes))
    if reference is None:
        scores = variability([query], [everything])
    else:
        shared = reference.columns >= 0
        scores = np.full(len(query.genes), -np.inf)
        scores[shared] = variability([query, reference.expression], [everything[shared], reference.columns[shared]])
    columns = top_genes(scores, query.genes, settings["n_top_genes"], mask, marked.sum(axis=1) > 0)

    matrix, labels = query.logged(columns), evidence.labels
    if reference is not None:
        if links is not None:
            raise ValueError(
                "flavor='paper' needs a graph that holds the reference's cells too. Leave out neighbors_key."
            )
        matrix = matrix.stack(reference.expression.logged(reference.columns[columns]))
        labels = np.concatenate([labels, reference.labels])
    check_rank(n_types, matrix.shape, ("cells", "genes"), "Name fewer types")
    matrix = matrix.persist()
    if links is None and (settings["graph_weight"] > 0 or settings["search_weights"]):
        n_neighbors = settings["n_neighbors"] or max(1, min(len(labels) // 3, 1000))
        links = gaussian_graph(neighbor_distances(device, matrix, n_neighbors), mutual=True)
    graph = None if links is None else Graph(links, device)
    foreign_genes = marked[columns].any(axis=1, keepdims=True) & ~marked[columns]
    start = make_start(matrix, n_types, "random", rng)

    def solve(labels: NDArray[np.intp], weights: Mapping[str, float]) -> Factorization:
        foreign_cells = (labels[:, None] >= 0) & (labels[:, None] != np.arange(n_types))
        solver = LeastSquares(
            matrix,
            multiplicative=True,
            loading_penalty=device.floats(settings["sparsity_weight"] + weights["marker_weight"] * foreign_genes),
            score_penalty=device.floats(weights["label_weight"] * foreign_cells),
            graph=graph,
            graph_weight=weights["graph_weight"],
        )
        return solver.run(start).advance(stop).result()

    if settings["search_weights"]:
        names = [name for name in _GRID if name != "marker_weight" or foreign_genes.any()]
        settings |= _search(lambda known, weights: solve(known, {**settings, **weights}), labels, names, rng)
    result = solve(labels, settings)
    plain = {"spreads": np.ones(len(columns), np.float32), "nuisance": np.zeros((len(columns), 0), np.float32)}
    own_rows = replace(result, scores=result.scores[: len(evidence.labels)])
    return Annotation(columns, own_rows, {"loadings": result.loadings, **plain})


def _search(solve: Solve, labels: NDArray[np.intp], names: list[str], rng: np.random.Generator) -> dict[str, float]:
    """Pick weights by cross-validation on the labels: over powers of ten, then half a power around the best."""
    known = np.flatnonzero(labels >= 0)
    if len(known) < _FOLDS:
        raise ValueError(f"search_weights needs at least {_FOLDS} labelled cells. Pass labels_key or a reference.")
    folds = np.array_split(rng.permutation(known), _FOLDS)

    def correct(values: tuple[float, ...]) -> int:
        hits = 0
        for fold in folds:
            hidden = labels.copy()
            hidden[fold] = -1
            scores = solve(hidden, dict(zip(names, values, strict=True))).scores
            hits += int((scores[fold].argmax(axis=1) == labels[fold]).sum())
        return hits

    coarse = max(product(*(_GRID[name] for name in names)), key=correct)
    fine = max(product(*((value, value / 10**0.5, value * 10**0.5) for value in coarse)), key=correct)
    return dict(zip(names, map(float, fine), strict=True))
