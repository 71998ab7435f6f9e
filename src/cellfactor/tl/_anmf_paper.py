"""scANMF as published."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor.input._graphs import gaussian_graph, neighbor_distances
from cellfactor.input._selection import top_genes, variability
from cellfactor.solvers import Graph, LeastSquares, check_rank, make_start

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from scipy import sparse

    from cellfactor.input._evidence import Evidence
    from cellfactor.input._expression import Expression
    from cellfactor.solvers import Factorization, Stop


def fit_published(
    query: Expression,
    evidence: Evidence,
    mask: NDArray[np.bool_] | None,
    links: sparse.csr_matrix | None,
    settings: dict[str, Any],
    rng: np.random.Generator,
    stop: Stop,
) -> tuple[NDArray[np.intp], Factorization]:
    """Return the genes of the fit, and the fit, whose rows are the query's cells and then the reference's."""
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
        matrix = matrix.stack(reference.expression.logged(reference.columns[columns]))
        labels = np.concatenate([labels, reference.labels])
    check_rank(n_types, matrix.shape, ("cells", "genes"), "Name fewer types")
    matrix = matrix.persist()
    if links is None and settings["graph_weight"] > 0:
        n_neighbors = settings["n_neighbors"] or max(1, min(len(labels) // 3, 1000))
        links = gaussian_graph(neighbor_distances(device, matrix, n_neighbors), mutual=True)

    marked = marked[columns]
    foreign_genes = marked.any(axis=1, keepdims=True) & ~marked
    foreign_cells = (labels[:, None] >= 0) & (labels[:, None] != np.arange(n_types))
    solver = LeastSquares(
        matrix,
        multiplicative=True,
        loading_penalty=device.floats(settings["sparsity_weight"] + settings["marker_weight"] * foreign_genes),
        score_penalty=device.floats(settings["label_weight"] * foreign_cells),
        graph=None if links is None else Graph(links, device),
        graph_weight=settings["graph_weight"],
    )
    return columns, solver.run(make_start(matrix, n_types, "random", rng)).advance(stop).result()
