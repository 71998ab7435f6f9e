"""The default deconvolution: one count model, for any level of prior knowledge."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cellfactor._names import UNKNOWN
from cellfactor.geometry import check_tau, shares_of
from cellfactor.kernels import TINY
from cellfactor.methods import by_gene
from cellfactor.methods.deconvolution._adaptation import adapt
from cellfactor.methods.deconvolution._errors import steadiness
from cellfactor.methods.deconvolution._evidence import Knowledge
from cellfactor.methods.deconvolution._free import find_types
from cellfactor.methods.deconvolution._model import (
    Deconvolution,
    DeconvolutionModel,
    DeconvolutionSettings,
    factor_names,
    fixed_fit,
)
from cellfactor.methods.deconvolution._slide import Slide
from cellfactor.solvers import Stop, fit_dispersion

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.methods import Evidence, Sample
    from cellfactor.methods.deconvolution._signatures import Signatures

_MOST_AXES = 30  # along which tau is measured
PRIOR_COUNTS = 0.5  # that a spot has of an average type before its own are seen, shared out as the tissue's are


@dataclass(frozen=True)
class CountSettings(DeconvolutionSettings):
    """The default flavor's."""

    flavor: str = "default"
    max_iter: int = 300
    tol: float = 1e-4
    tau: Any = "auto"
    loss: str = "poisson"
    n_top_genes: int = 2000
    shares: str | None = None

    def __post_init__(self) -> None:
        if self.loss not in {"poisson", "gamma_poisson"}:
            raise ValueError(f"loss={self.loss!r} is not known. Use 'poisson' or 'gamma_poisson'.")
        if self.shares not in {None, "cells", "rna"}:
            raise ValueError(f"shares={self.shares!r} is not known. Use 'cells' or 'rna'.")
        if self.tau != "auto":
            check_tau(self.tau)


@dataclass(frozen=True, kw_only=True)
class CountModel(DeconvolutionModel):
    """Counts that are a mix of signatures, with a prior that pulls each spot towards its neighbours."""

    signatures: Floats | None = by_gene(default=None)
    """In a fit with named types, the profiles that make up the factors. Otherwise the loadings are those."""
    owners: NDArray[np.intp] | None = None
    """Each signature's factor."""
    variants: Floats | None = by_gene(default=None)
    """Other profiles that the named types are known to have."""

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
        knowledge = Knowledge.of(sample, evidence, settings.n_top_genes, settings.shares)
        sample, stop = sample.expressing(knowledge.columns), settings.stop(progress)
        spots, counts = sample.expression, sample.expression.counts.take_columns(knowledge.columns).persist()
        factors, device = factor_names(evidence.types, rank, counts.shape), counts.device
        slide = Slide.of(counts, sample.space, settings.tau, min(len(factors), _MOST_AXES), rng)
        found, n_iter = None, 0
        if evidence.types:
            found = knowledge.signatures(slide.sketch(rng), len(factors) - len(evidence.types), rng, stop)
            if settings.loss == "poisson":
                slide = slide.weighted(found.relevance, found.damping)
            solver, start = fixed_fit(slide, found.profiles, found.penalties, _prior(found), stop, with_effects=False)
        else:
            slide = slide.weighted() if settings.loss == "poisson" else slide
            solver, start, n_iter = find_types(slide, len(factors), rng, stop)
        if settings.loss == "gamma_poisson":
            solver, start = fit_dispersion(solver, start, 1, Stop(5, 0))
        run = solver.run(start).advance(stop)

        # Back to plain counts, for a unit of each signature, with the sections' mean effect folded in.
        profiles = slide.signatures(run.state)
        if solver.batches is not None:
            profiles *= device.to_host(solver.batches.mean_effects(run.state))[:, None]
        scores = device.to_host(run.state.scores)
        if found is not None and knowledge.shares == "cells":
            units = 1 / (slide.weights @ found.profiles + TINY)
        else:
            units = _rna(scores, device.to_host(spots.totals), profiles.sum(axis=0))
        model = cls(
            settings=replace(settings, tau=slide.tau, tau_chosen=settings.tau == "auto", shares=knowledge.shares),
            factors=factors,
            genes=spots.genes[knowledge.columns].to_numpy(),
            loadings=(profiles / units).astype(np.float32),
            weights=slide.weights,
            dispersion=None if solver.dispersion is None else device.to_host(solver.dispersion),
        )
        owners = np.eye(len(units))
        if found is not None:
            model = model._made_of(replace(found, profiles=model.loadings), scores.sum(axis=0) * units)
            owners = np.eye(len(model.factors))[model.owners]
        steady = 1.0 if knowledge.reference else steadiness(slide, shares_of(scores), owners, rng)
        return model.result(spots, solver, run, owners * units[:, None], steady, n_iter)

    def _made_of(self, found: Signatures, amounts: Floats) -> Self:
        """Take these signatures. A factor's loadings are the mean of its own, and `"Unknown"` is one if it has any."""
        factors = [name for name in self.factors if name != UNKNOWN] + [UNKNOWN] * bool((found.owners < 0).any())
        owners = found.owners % len(factors)
        parts = np.eye(len(factors))[owners] * (amounts[:, None] + TINY)
        return replace(
            self,
            factors=factors,
            loadings=(found.profiles @ (parts / (parts.sum(axis=0) + TINY**2))).astype(np.float32),
            signatures=found.profiles,
            owners=owners,
            penalties=found.penalties,
            variants=found.variants.astype(np.float32),
        )

    def project(self, sample: Sample, rng: np.random.Generator, stop: Stop) -> Deconvolution:
        """Take a fit's named types as the new slide's reference, so that what they do not explain is `"Unknown"`."""
        if self.signatures is None or self.owners is None or self.variants is None or self.penalties is None:
            return super().project(sample, rng, stop)
        model, spots, slide = self._on_slide(sample, rng)
        found = adapt(slide.sketch(rng), self.signatures, self.variants, np.ones(len(self.genes)), 0, stop)[0]
        owners, penalties, n_own = found.owners.copy(), found.penalties.copy(), len(self.owners)
        owners[:n_own] = np.where(np.array(self.factors)[self.owners] == UNKNOWN, -1, self.owners)
        penalties[:n_own] = self.penalties
        found = replace(found, owners=owners, penalties=penalties)
        model = model._made_of(found, found.abundances)
        return model._share(spots, slide, found.profiles, owners, stop, is_new=False, prior=_prior(found))


def _prior(found: Signatures) -> Floats:
    return PRIOR_COUNTS * len(found.owners) * found.abundances * (found.penalties == 0)


def _rna(scores: Floats, totals: Floats, least: Floats) -> Floats:
    """Regress the spots' counts of all genes on their scores. Each signature has at least those of the fit's genes."""
    rest, roots = totals - scores @ least, 1 / np.sqrt(totals, dtype=np.float64)
    usual, design = rest.sum() / scores.sum(), scores * roots[:, None]
    gram = design.T @ design
    # A signature that is scarce, or goes with another, gets what is usual.
    ridge = 0.01 * np.trace(gram) / len(gram) * np.eye(len(gram))
    extra = usual + np.linalg.solve(gram + ridge, design.T @ ((rest - usual * scores.sum(axis=1)) * roots))
    return least + np.maximum(extra, max(usual, 0) / 5)
