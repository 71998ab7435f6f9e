"""A fitted deconvolution, and how it shares new spots among its types."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy.special import entr

from cellfactor._names import named_categories, numbered_factors
from cellfactor.kernels import TINY
from cellfactor.methods import History, Model, Result, Settings, by_gene
from cellfactor.methods.deconvolution._named import match_signatures
from cellfactor.methods.deconvolution._slide import Slide
from cellfactor.solvers import check_rank

if TYPE_CHECKING:
    from collections.abc import Callable

    import pandas as pd

    from cellfactor.geometry import Expression, Floats
    from cellfactor.methods import Evidence, Sample, Tool
    from cellfactor.solvers import Stop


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
    """In nats for a count of each factor."""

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
        columns, rank = self.columns(sample.expression), len(self.factors)
        sample = sample.expressing(columns)
        counts = sample.expression.counts.take_columns(columns).persist()
        # The paper's tau is of a mixing matrix, and does not carry over to a prior.
        choosing = self.settings.tau_chosen or self.settings.flavor == "paper"
        slide = Slide.of(counts, self.weights, sample.space, "auto" if choosing else self.settings.tau, rank, rng)
        penalties = np.zeros(rank) if self.penalties is None else self.penalties
        solver, start, _ = match_signatures(slide, self.loadings, penalties, 0, stop)
        dispersion = None if self.dispersion is None else counts.device.floats(self.dispersion)
        result = replace(solver, dispersion=dispersion).run(start).advance(stop).result()
        model = replace(self, settings=replace(self.settings, tau=slide.tau, tau_chosen=choosing))
        amounts = result.scores / (self.weights @ self.loadings + TINY)
        return model.proportions(sample.expression, amounts, History.of(result))

    def proportions(self, spots: Expression, amounts: Floats, history: History) -> Deconvolution:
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
        )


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
