"""The default deconvolution: one count model, for any level of prior knowledge."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor.geometry import check_tau, excess_variation, top_genes
from cellfactor.kernels import TINY
from cellfactor.methods import History
from cellfactor.methods.deconvolution._free import find_types
from cellfactor.methods.deconvolution._model import (
    Deconvolution,
    DeconvolutionModel,
    DeconvolutionSettings,
    factor_names,
)
from cellfactor.methods.deconvolution._named import adapt_signatures, match_signatures
from cellfactor.methods.deconvolution._signatures import (
    marker_shares,
    marker_shortfalls,
    reference_signatures,
    regressed_signatures,
    specificity,
)
from cellfactor.methods.deconvolution._slide import Slide, gene_weights
from cellfactor.solvers import Stop, fit_dispersion

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import NDArray

    from cellfactor.geometry import Expression, Floats
    from cellfactor.kernels import Matrix
    from cellfactor.methods import Evidence, Sample

_MARKER_WEIGHT = 3.0
_SHORTFALL_PENALTY = 0.5


@dataclass(frozen=True)
class CountSettings(DeconvolutionSettings):
    """The default flavor's."""

    flavor: str = "default"
    max_iter: int = 300
    tol: float = 1e-4
    tau: Any = "auto"
    loss: str = "poisson"
    n_top_genes: int = 2000

    def __post_init__(self) -> None:
        if self.loss not in {"poisson", "gamma_poisson"}:
            raise ValueError(f"loss={self.loss!r} is not known. Use 'poisson' or 'gamma_poisson'.")
        if self.tau != "auto":
            check_tau(self.tau)


class CountModel(DeconvolutionModel):
    """Counts that are a mix of signatures, with a prior that pulls each spot towards its neighbours."""

    @classmethod
    def fit(
        cls,
        sample: Sample,
        evidence: Evidence,
        rank: int | None,
        settings: CountSettings,
        rng: np.random.Generator,
        progress: Callable[[], object],
    ) -> Deconvolution:
        columns = _choose_genes(sample.expression, evidence, sample.mask, settings.n_top_genes)
        sample, stop = sample.expressing(columns), settings.stop(progress)
        counts = sample.expression.counts.take_columns(columns).persist()
        rank = len(factors := factor_names(evidence.types, rank, counts.shape))
        device, n_named = counts.device, len(evidence.types)
        markers = None if evidence.markers is None else evidence.markers[columns]
        weights = np.ones(len(columns), np.float32)
        if settings.loss == "poisson":
            weights = gene_weights(device.to_host(counts.column_sums()))
            if markers is not None and evidence.reference is None:
                weights[(markers > 0).any(axis=1)] *= _MARKER_WEIGHT
        slide = Slide.of(counts, weights, sample.space, settings.tau, rank, rng)

        if n_named:
            signatures, penalties = _signatures(counts, columns, evidence, markers, rng)
            solver, start, n_iter = match_signatures(slide, signatures, penalties, rank - n_named, stop)
            if evidence.reference is not None:
                start = adapt_signatures(solver, start, stop)
        else:
            solver, start, n_iter = find_types(slide, rank, rng, stop)
        if settings.loss == "gamma_poisson":
            solver, start = fit_dispersion(solver, start, 1, Stop(5, 0))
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
        model = cls(
            settings=replace(settings, tau=slide.tau, tau_chosen=settings.tau == "auto"),
            factors=factors,
            genes=sample.expression.genes[columns].to_numpy(),
            loadings=loadings / (units + TINY),
            weights=weights,
            dispersion=None if solver.dispersion is None else device.to_host(solver.dispersion),
            penalties=None if solver.score_penalty is None else device.to_host(solver.score_penalty),
        )
        return model.proportions(sample.expression, result.scores * units, History.of(result, n_iter))


def _choose_genes(
    spots: Expression, evidence: Evidence, mask: NDArray[np.bool_] | None, count: int
) -> NDArray[np.intp]:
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


def _signatures(
    counts: Matrix, columns: NDArray[np.intp], evidence: Evidence, markers: Floats | None, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Take each type from the reference if it is there, and otherwise from its markers. Return its penalty too."""
    n_types = len(evidence.types)
    signatures = np.zeros((len(columns), n_types), np.float32)
    if evidence.reference is not None:
        signatures = reference_signatures(evidence.reference, columns, n_types)
    known, penalties = signatures.any(axis=0), np.zeros(n_types, np.float32)
    if markers is not None and not known.all():
        size = np.median(signatures.sum(axis=0)[known]) if known.any() else 1
        shares = marker_shares(counts, markers[:, ~known], rest=bool(known.any()))
        signatures[:, ~known] = size * regressed_signatures(counts, shares)[:, : (~known).sum()]
        # Lists name types that a slide lacks, and regression would give each a signature that blends the others.
        penalties[~known] = _SHORTFALL_PENALTY * marker_shortfalls(counts, markers, rng)[~known] ** 2
    return signatures, penalties
