"""The default deconvolution: one count model, for any level of prior knowledge."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor.input._selection import excess_variation, top_genes
from cellfactor.kernels import TINY
from cellfactor.solvers import Graph, Stop, settle_dispersion
from cellfactor.tl._snmf.free import find_types
from cellfactor.tl._snmf.model import Deconvolution, Slide, choose_tau, gene_weights
from cellfactor.tl._snmf.named import adapt_signatures, match_signatures
from cellfactor.tl._snmf.signatures import (
    marker_doubts,
    marker_shares,
    reference_signatures,
    regressed_signatures,
    specificity,
)

if TYPE_CHECKING:
    from collections.abc import Mapping

    from numpy.typing import NDArray

    from cellfactor.input._evidence import Evidence
    from cellfactor.input._expression import Expression
    from cellfactor.input._landscape import Floats
    from cellfactor.input._space import Geometry
    from cellfactor.kernels import Matrix
    from cellfactor.solvers import Factorization

_MARKER_WEIGHT = 3.0
_DOUBT_PRICE = 0.5


def choose_genes(spots: Expression, evidence: Evidence, mask: NDArray[np.bool_] | None, count: int) -> NDArray[np.intp]:
    """Pick the genes that tell the reference's types apart, or else that vary most, and every marker."""
    totals = spots.counts.device.to_host(spots.counts.column_sums())
    if evidence.reference is None:
        scores = excess_variation(spots.counts)
    else:
        scores = specificity(
            reference_signatures(evidence.reference, np.arange(len(totals)), len(evidence.types)), totals
        )
    marked = None if evidence.markers is None else (evidence.markers != 0).sum(axis=1) > 0
    return top_genes(np.where(totals > 0, scores, -np.inf), spots.genes, count, mask, marked)


def fit_count_model(
    counts: Matrix,
    columns: NDArray[np.intp],
    evidence: Evidence,
    rank: int,
    geometry: Geometry,
    settings: dict[str, Any],
    rng: np.random.Generator,
    stop: Stop,
) -> Deconvolution:
    """Fit the chosen genes' counts. `tau="auto"` in `settings` is replaced by the number that was chosen."""
    device, n_named = counts.device, len(evidence.types)
    markers = None if evidence.markers is None else evidence.markers[columns]
    weights = np.ones(len(columns), np.float32)
    if settings["loss"] == "poisson":
        weights = gene_weights(device.to_host(counts.column_sums()))
        if markers is not None and evidence.reference is None:
            weights[(markers > 0).any(axis=1)] *= _MARKER_WEIGHT
    slide = _slide(counts, weights, geometry, rank, settings, rng)

    if n_named:
        signatures, prices = _signatures(counts, columns, evidence, markers, rng)
        solver, start, n_iter = match_signatures(slide, signatures, prices, rank - n_named, stop)
        if evidence.reference is not None:
            start = adapt_signatures(solver, start, stop)
    else:
        solver, start, n_iter = find_types(slide, rank, rng, stop)
    if settings["loss"] == "gamma_poisson":
        solver, start = settle_dispersion(solver, start, 1, Stop(5, 0))
    run = solver.run(start).advance(stop)
    result = run.result()

    # Back to plain counts, for one cell if its size is known, with the sections' mean effect folded in.
    loadings = result.loadings / weights[:, None]
    units: Floats = np.ones(rank, np.float32)
    if evidence.reference is not None:
        per_cell = weights @ signatures + TINY
        units = 1 / np.append(per_cell, np.full(rank - n_named, np.median(per_cell))).astype(np.float32)
    if solver.batches is not None:
        loadings *= device.to_host(solver.batches.mean_effects(run.state))[:, None]
    model = {"loadings": loadings / (units + TINY), "weights": weights}
    if solver.score_penalty is not None:
        model["prices"] = device.to_host(solver.score_penalty)
    if solver.dispersion is not None:
        model["dispersion"] = device.to_host(solver.dispersion)
    return Deconvolution(replace(result, scores=result.scores * units, n_iter=result.n_iter + n_iter), model)


def place_spots(
    counts: Matrix,
    model: Mapping[str, Any],
    geometry: Geometry,
    settings: dict[str, Any],
    rng: np.random.Generator,
    stop: Stop,
) -> Factorization:
    """Fit new spots to a stored model, learning only their platform effects."""
    loadings, weights, device = model["loadings"], model["weights"], counts.device
    if settings.get("tau_chosen") or settings["flavor"] == "paper":
        settings["tau"] = "auto"
    slide = _slide(counts, weights, geometry, loadings.shape[1], settings, rng)
    solver, start, _ = match_signatures(slide, loadings, model.get("prices", np.zeros(loadings.shape[1])), 0, stop)
    dispersion = device.floats(model["dispersion"]) if "dispersion" in model else None
    result = replace(solver, dispersion=dispersion).run(start).advance(stop).result()
    return replace(result, scores=result.scores / (weights @ loadings + TINY))


def _slide(
    counts: Matrix, weights: Floats, geometry: Geometry, rank: int, settings: dict[str, Any], rng: np.random.Generator
) -> Slide:
    graph = None if (links := geometry.neighbours()) is None else Graph.between_rows(links, counts.device)
    del links  # it is as large as the graph
    if settings["tau"] == "auto":
        settings |= {"tau": choose_tau(counts, graph, rank, rng), "tau_chosen": True}
    return Slide(counts.scale_columns(weights).persist(), weights, geometry.sections, graph, float(settings["tau"]))


def _signatures(
    counts: Matrix, columns: NDArray[np.intp], evidence: Evidence, markers: Floats | None, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Take each type from the reference if it is there, and otherwise from its markers. Return its price too."""
    n_types = len(evidence.types)
    signatures = np.zeros((len(columns), n_types), np.float32)
    if evidence.reference is not None:
        signatures = reference_signatures(evidence.reference, columns, n_types)
    known, prices = signatures.any(axis=0), np.zeros(n_types, np.float32)
    if markers is not None and not known.all():
        size = np.median(signatures.sum(axis=0)[known]) if known.any() else 1
        shares = marker_shares(counts, markers[:, ~known], rest=bool(known.any()))
        signatures[:, ~known] = size * regressed_signatures(counts, shares)[:, : (~known).sum()]
        # Lists name types that a slide lacks, and regression would give each a signature that blends the others.
        prices[~known] = _DOUBT_PRICE * marker_doubts(counts, markers, rng)[~known] ** 2
    return signatures, prices
