"""SNMF as published."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor.geometry import check_tau, top_genes
from cellfactor.methods import History
from cellfactor.methods.deconvolution._model import (
    Deconvolution,
    DeconvolutionModel,
    DeconvolutionSettings,
    factor_names,
)
from cellfactor.solvers import Counts, Mixing, best_of, make_start

if TYPE_CHECKING:
    from collections.abc import Callable

    from cellfactor.methods import Evidence, Sample

_MIN_GENE_COUNTS = 10
_TRIAL_ITERATIONS = 200


@dataclass(frozen=True)
class PaperSettings(DeconvolutionSettings):
    """The published ones."""

    flavor: str = "paper"
    max_iter: int = 2000
    tol: float = 1e-4
    tau: Any = 0.5
    n_starts: int = 10

    def __post_init__(self) -> None:
        check_tau(self.tau)


class PaperModel(DeconvolutionModel):
    """Poisson counts of spots that mix with their neighbours."""

    @classmethod
    def fit(
        cls,
        sample: Sample,
        evidence: Evidence,
        rank: int | None,
        settings: PaperSettings,
        rng: np.random.Generator,
        progress: Callable[[], object],
    ) -> Deconvolution:
        """Go on from the best of several random starts. The scores are `Sᵀ H`, and the loadings are rescaled."""
        genes, device = sample.expression.genes, sample.expression.counts.device
        totals = device.to_host(sample.expression.counts.column_sums())
        columns = top_genes(np.where(totals > _MIN_GENE_COUNTS, 0.0, -np.inf), genes, len(totals), sample.mask)
        sample, stop = sample.expressing(columns), settings.stop(progress)
        counts = sample.expression.counts.take_columns(columns).persist()
        factors, mixing = factor_names([], rank, counts.shape), Mixing(sample.space.mixing(settings.tau), device)

        solver = Counts(counts, mixing, alternate=True)
        runs = (solver.run(make_start(counts, len(factors), "random", rng)) for _ in range(settings.n_starts))
        run = best_of(runs, replace(stop, max_iter=min(stop.max_iter, _TRIAL_ITERATIONS))).advance(stop)
        result = run.result()
        scale = np.percentile(result.loadings, 75, axis=0).astype(np.float32)
        model = cls(
            settings=settings,
            factors=factors,
            genes=genes[columns].to_numpy(),
            loadings=result.loadings / scale,
            weights=np.ones(len(columns), np.float32),
        )
        amounts = device.to_host(mixing.spread(run.state.scores)) * scale
        return model.proportions(sample.expression, amounts, History.of(result))
