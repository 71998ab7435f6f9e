"""The default embedding: a Gamma-Poisson factorization whose prior pulls each cell towards its neighbours."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor.input._landscape import adaptive_weights, neighbour_count, survey
from cellfactor.kernels import TINY, nearest
from cellfactor.solvers import (
    Batches,
    Counts,
    Factors,
    Graph,
    LeastSquares,
    Stop,
    align_batches,
    chi_squares,
    make_start,
    unit_rows,
    with_dispersion,
)
from cellfactor.tl._embed.model import Embedding

if TYPE_CHECKING:
    from collections.abc import Mapping

    from numpy.typing import NDArray
    from scipy import sparse

    from cellfactor.input._expression import Expression
    from cellfactor.input._landscape import Floats, Landscape
    from cellfactor.kernels import Matrix

_WARM_UP = 25
_BLEND = 0.2
_POWER = 0.6  # near the root, which evens out noise; a little above it, clusters hold together better


def fit_gamma_poisson(
    cells: Expression,
    columns: NDArray[np.intp],
    rank: int,
    batches: NDArray[np.intp],
    links: sparse.csr_matrix | None,
    settings: Mapping[str, Any],
    rng: np.random.Generator,
    stop: Stop,
) -> Embedding:
    """Fit cells that are few enough to keep as landmarks for `place_cells`."""
    counts = cells.counts.take_columns(columns).persist()
    device, xp = counts.device, counts.xp
    landscape = survey(cells.logged(columns), batches, links, settings["n_neighbors"], rng)
    graph = Graph.between_rows(landscape.walk, device)

    def solver_for(matrix: Matrix, weights: Any) -> Counts:
        # The prior is worth a fixed share of a typical cell's information, whatever the depth or the size of the data.
        strength = settings["graph_weight"] * float(np.median(device.to_host(counts.dot(weights[:, None]))))
        return Counts(
            matrix, batches=Batches(matrix, batches) if batches.any() else None, graph=graph, graph_weight=strength
        )

    # Poisson noise on down-weighted genes is close to the model, and its iterations cost a fraction as much.
    excess, totals = chi_squares(counts)
    weights = (xp.maximum(excess, 1) ** -0.35).astype(np.float32)
    damped = counts.scale_columns(weights).persist()
    warm_up = solver_for(damped, weights).run(_start(damped, landscape, rank, rng))
    scores, loadings, _ = warm_up.advance(replace(stop, max_iter=_WARM_UP)).state
    sizes = (loadings / weights[:, None]).sum(axis=0)
    start = Factors(scores * sizes, loadings / weights[:, None] / sizes)

    dispersion = with_dispersion(solver_for(counts, weights), start).dispersion
    # What a count of each gene tells, in a cell that has three times the gene's mean.
    worth = (1 / (1 + 3 * dispersion * totals / counts.shape[0])).astype(np.float32)
    solver = replace(solver_for(counts, worth), dispersion=dispersion)
    run = solver.run(start).advance(stop)
    result = run.result()

    loadings = result.loadings
    if solver.batches is not None:
        loadings = loadings * device.to_host(solver.batches.mean_effects(run.state))[:, None]
    sizes = loadings.sum(axis=0)
    order = np.argsort(-result.scores.sum(axis=0) * sizes)
    usages, loadings = (result.scores * sizes)[:, order], (loadings / sizes)[:, order]
    worth_of_factors = device.to_host(worth) @ loadings
    model = {
        "loadings": loadings,
        "dispersion": device.to_host(dispersion),
        "means": landscape.means,
        "spreads": landscape.spreads,
        "axes": landscape.axes,
        "worth": worth_of_factors,
        "mean_shares": _shares(usages * worth_of_factors).mean(axis=0),
        "prior_counts": np.float32(solver.graph_weight),
        "landmarks": landscape.aligned,
        "landmark_usages": usages,
    }
    result = replace(result, scores=usages, loadings=loadings, n_iter=result.n_iter + warm_up.n_iter)
    return Embedding(result, _coordinates(usages, model, batches), model)


def _start(counts: Matrix, landscape: Landscape, rank: int, rng: np.random.Generator) -> Factors:
    """Take shares from least squares on the scaled logs, where small programs stand out, and loadings from them."""
    scaled = landscape.matrix
    scores, loadings, _ = LeastSquares(scaled).run(make_start(scaled, rank, "nndsvd", rng)).advance(Stop(8, 0)).state
    shares = _shares(scores * loadings.sum(axis=0))
    loadings = counts.tdot(shares * shares) + 1e-3
    return Factors(
        counts.row_sums()[:, None] * ((1 - _BLEND) * shares + _BLEND / rank), loadings / loadings.sum(axis=0)
    )


def _shares(usages: Any) -> Any:
    return usages / (usages.sum(axis=1, keepdims=True) + TINY)


def _coordinates(usages: Floats, model: Mapping[str, Any], batches: NDArray[np.intp]) -> Floats:
    """Take each share over its mean, so that a rare program counts like a common one."""
    points = (_shares(usages * model["worth"]) / (model["mean_shares"] + 1e-4)) ** _POWER
    centre = points.mean(axis=0)
    return (align_batches(points - centre, batches) + centre).clip(0) if batches.any() else points


def place_cells(
    cells: Expression,
    columns: NDArray[np.intp],
    model: Mapping[str, Any],
    batches: NDArray[np.intp] | None,
    n_neighbors: int,
    stop: Stop,
) -> Embedding:
    """Fit cells to fixed loadings, each pulled towards its nearest landmarks. `batches` aligns them to those first."""
    counts = cells.counts.take_columns(columns).persist()
    device, landmarks = counts.device, model["landmarks"]
    duals = np.linalg.pinv(model["axes"], 1e-3).T / model["spreads"][:, None]
    points = device.to_host(cells.logged(columns).dot(device.floats(duals))) - model["means"] @ duals
    if batches is not None:
        joint = align_batches(np.vstack([landmarks, points]), np.append(np.zeros(len(landmarks), int), batches + 1))
        landmarks, points = joint[: len(landmarks)], joint[len(landmarks) :]
    count = min(neighbour_count(n_neighbors, len(landmarks)), len(landmarks))
    places, distances = nearest(device, device.floats(unit_rows(points)), device.floats(unit_rows(landmarks)), count)

    sizes = model["loadings"].sum(axis=0) + TINY  # under one where genes are missing
    roots, weights = np.sqrt(_shares(model["landmark_usages"] * sizes)), _shares(adaptive_weights(distances))
    targets = device.floats(sum(weights[:, [at]] * roots[places[:, at]] for at in range(count)))
    solver = Counts(
        counts,
        dispersion=device.floats(model["dispersion"]),
        batches=None if batches is None else Batches(counts, batches),
        targets=targets,
        graph_weight=float(model["prior_counts"] * sizes.mean()),
        n_fixed=len(sizes),
    )
    start = Factors(counts.row_sums()[:, None] * (targets * targets + 1e-4), device.floats(model["loadings"] / sizes))
    result = solver.run(start).advance(stop).result()
    usages = result.scores / sizes
    coordinates = _coordinates(usages, model, np.zeros(len(usages), int) if batches is None else batches)
    return Embedding(replace(result, scores=usages), coordinates, dict(model))
