"""A fitted deconvolution, and how it shares new spots among its types."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import entr

from cellfactor._names import named_categories, numbered_factors
from cellfactor.kernels import TINY
from cellfactor.methods import History, Model, Result, Settings, by_gene
from cellfactor.methods.deconvolution._errors import reliabilities, standard_errors, with_learning
from cellfactor.methods.deconvolution._platform import Platform
from cellfactor.methods.deconvolution._slide import Slide
from cellfactor.solvers import Batches, check_rank

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from numpy.typing import NDArray

    from cellfactor.geometry import Expression, Floats
    from cellfactor.methods import Evidence, Sample, Tool
    from cellfactor.solvers import Counts, Factors, Run, Stop


@dataclass(frozen=True)
class DeconvolutionSettings(Settings):
    """What both flavors have."""

    tau: Any
    """A number, or before the fit `"auto"`."""
    tau_chosen: bool = False
    """Whether `tau` came from the data, as a new slide's then does."""


@dataclass(frozen=True, kw_only=True)
class Deconvolution(Result):
    """Its scores are proportions."""

    calls: pd.Categorical
    """The dominant type."""
    entropy: Floats
    errors: pd.DataFrame | None

    def notes(self, given: Mapping[str, Any]) -> dict[str, Any]:
        if self.errors is None:
            return dict(given)
        filled, factors = ~self.empty, np.array(self.model.factors, object)
        absent = np.array([*given.get("dropped_types", ()), *factors[~self.model.loadings.any(axis=0)]], object)
        reliability = reliabilities(self.scores[filled], self.errors.to_numpy()[filled])
        return {**given, "reliability": reliability, "dropped_types": pd.unique(absent)}


@dataclass(frozen=True, kw_only=True)
class DeconvolutionModel(Model):
    """Loadings on the scale of counts, for a unit of each type."""

    tool: ClassVar[Tool] = "snmf"

    settings: DeconvolutionSettings
    weights: Floats = by_gene()
    """What each gene's counts weigh in the likelihood."""
    dispersion: Floats | None = by_gene(default=None)
    """With Gamma-Poisson noise, `α` in the variance `m + α m²`."""
    penalties: Floats | None = None
    """In nats for a count of each signature."""

    @classmethod
    @abstractmethod
    def fit(
        cls,
        sample: Sample,
        evidence: Evidence,
        rank: int | None,
        settings: Any,
        rng: np.random.Generator,
        progress: Callable[[], object],
    ) -> Deconvolution:
        """Learn the named types, and free factors up to `rank`, and share each spot among them."""

    @property
    def uses_space(self) -> bool:
        return self.settings.tau != 1 or self.settings.tau_chosen

    def project(self, sample: Sample, rng: np.random.Generator, stop: Stop) -> Deconvolution:
        """Learn only the new spots' platform effects."""
        model, spots, slide = self._on_slide(sample, rng)
        return model._share(spots, slide, self.loadings, np.arange(len(self.factors)), stop, is_new=True)

    def _on_slide(self, sample: Sample, rng: np.random.Generator) -> tuple[Self, Expression, Slide]:
        """Return the model with a new slide's `tau`, the spots that have its genes, and those as a slide."""
        columns = self.columns(sample.expression)
        sample = sample.expressing(columns)
        counts = sample.expression.counts.take_columns(columns).persist()
        # The paper's tau is of a mixing matrix, and does not carry over to a prior.
        choosing = self.settings.tau_chosen or self.settings.flavor == "paper"
        slide = Slide.of(counts, sample.space, "auto" if choosing else self.settings.tau, len(self.factors), rng)
        model = replace(self, settings=replace(self.settings, tau=slide.tau, tau_chosen=choosing))
        return model, sample.expression, replace(slide, weights=self.weights)

    def _share(
        self,
        spots: Expression,
        slide: Slide,
        signatures: Floats,
        owners: NDArray[np.intp],
        stop: Stop,
        *,
        is_new: bool,
        prior: Floats | None = None,
    ) -> Deconvolution:
        """Share the spots among fixed signatures, a unit of each being a unit of the factor that owns it."""
        solver, start = fixed_fit(slide, signatures, self.penalties, prior, stop, with_effects=is_new)
        dispersion = None if self.dispersion is None else slide.counts.device.floats(self.dispersion)
        solver = replace(solver, dispersion=dispersion)
        amounts = np.eye(len(self.factors), dtype=np.float32)[owners] / (slide.weights @ signatures + TINY)[:, None]
        return self.result(spots, solver, solver.run(start).advance(stop), amounts)

    def result(
        self,
        spots: Expression,
        solver: Counts,
        run: Run,
        amounts: Floats,
        steadiness: Floats | float = 1,
        n_iter: int = 0,
    ) -> Deconvolution:
        """Turn a finished fit into proportions, given the amount of each factor in a count of each signature."""
        found, errors = run.result(), standard_errors(solver, run.state, self.weights, amounts.astype(np.float32))
        amounts = found.scores @ amounts.astype(np.float32)
        errors = with_learning(errors, amounts, steadiness)
        return self.proportions(spots, amounts, History.of(found, n_iter), spots.by_obs(errors))

    def proportions(
        self, spots: Expression, amounts: Floats, history: History, errors: Floats | None = None
    ) -> Deconvolution:
        """Scale each row to sum to one, an empty one equally."""
        amounts = spots.by_obs(amounts)
        empty = amounts.sum(axis=1) == 0
        shares = amounts.astype(np.float64) + empty[:, None]
        shares /= shares.sum(axis=1, keepdims=True)
        return Deconvolution(
            model=self,
            history=history,
            scores=shares,
            empty=~spots.kept,
            calls=named_categories(np.where(empty, -1, shares.argmax(axis=1)), self.factors),
            entropy=entr(shares).sum(axis=1),
            errors=None if errors is None else pd.DataFrame(errors, columns=self.factors),
        )


def fixed_fit(
    slide: Slide, signatures: Floats, penalties: Floats | None, prior: Floats | None, stop: Stop, *, with_effects: bool
) -> tuple[Counts, Factors]:
    """Return the solver for fixed signatures, and its start. A lone section has gene effects only if asked."""
    device, batches, shares = slide.counts.device, None, None
    if with_effects or slide.sections.any():
        platform = Platform.of(slide, signatures, stop)
        effects, shares = platform.by_section * (platform.effects if with_effects else 1), platform.shares
        batches = Batches(slide.matrix, slide.sections, device.floats(effects))
    penalties, prior = (None if part is None or not part.any() else device.floats(part) for part in (penalties, prior))
    solver = slide.solver(n_fixed=signatures.shape[1], batches=batches, score_penalty=penalties, score_prior=prior)
    return solver, slide.start(signatures, shares)


def factor_names(types: list[str], rank: int | None, shape: tuple[int, int]) -> list[str]:
    """Name the types and any free factors, refusing more than spots by genes of this shape can carry."""
    if rank is None and not types:
        raise ValueError("Pass n_components, the number of cell types, or else markers or a reference.")
    rank = len(types) if rank is None else rank
    # Only free factors have to be learned from the spots.
    check_rank(rank, (shape[0] + len(types), shape[1]), ("spots", "genes"), "Ask for fewer types")
    if rank < len(types):
        raise ValueError(f"n_components={rank} is fewer than the {len(types)} named types. Leave it out.")
    return [*types, *numbered_factors(rank - len(types), types)]
