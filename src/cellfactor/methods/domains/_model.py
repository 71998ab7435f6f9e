"""Domains as a mixture over each spot's surroundings, in whatever view of the spots a subclass takes."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from cellfactor._names import named_categories, numbered_factors
from cellfactor.geometry import (
    SKETCH_SIZE,
    Alignment,
    NewBatches,
    excess_variation,
    fair_rows,
    random_rows,
    shares_of,
    top_genes,
)
from cellfactor.methods import History, Model, Result, Settings
from cellfactor.methods.domains._mixture import NO_ITERATIONS, Mixtures, fit_mixtures
from cellfactor.methods.domains._pooling import Neighborhoods, fixed_draws
from cellfactor.solvers import PRIOR_COUNTS

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from numpy.typing import NDArray

    from cellfactor.geometry import Expression, Floats
    from cellfactor.methods import Sample, Tool
    from cellfactor.solvers import Stop

STRANGE = 3.0  # a new spot is of no domain if it lies this many times as far off as all but a hundredth of the fit's
_FAINT = 0.1  # of the variance: neighbours may share this much by chance
_SKETCHES = 4  # to learn the axes from, since a bin may have very few counts
_LANDMARKS = 2000


@dataclass(frozen=True)
class DomainSettings(Settings):
    """The arguments of `tl.spatial_domains`."""

    max_iter: int = 100
    tol: float = 3e-5
    n_top_genes: int = 2000


@dataclass(frozen=True, kw_only=True)
class Domains(Result):
    """Its scores are the probability of each domain."""

    calls: pd.Categorical
    confidence: Floats
    pooled_spots: float

    def notes(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {**given, "pooled_spots": self.pooled_spots}


class View(NamedTuple):
    """Spots by centred axes, and the fields of a model that would give other spots the same axes."""

    points: Floats
    fields: dict[str, Any]
    has_batches: bool
    """Whether a section's difference from the others may be technical."""


@dataclass(frozen=True, kw_only=True)
class DomainModel(Model):
    """Each domain's centre among pooled spots. Its loadings are each gene's share of the domain's counts."""

    tool: ClassVar[Tool] = "domains"

    settings: DomainSettings
    rotation: Floats
    """From the view's axes to those that have a spatial pattern, of which there may be none."""
    centres: Floats
    covariances: Floats
    weights: Floats
    """With the two before, those of `Mixtures`."""
    reach: np.float32
    """The distance from their domain within which all but a hundredth of the spots lie."""
    landmarks: Floats | None = None
    """Pooled spots in the view, for aligning new sections."""

    @classmethod
    @abstractmethod
    def _learn_view(cls, sample: Sample, sketch: Sample, columns: NDArray[np.intp]) -> View:
        """Find the main axes of the spots, and place them there."""

    @abstractmethod
    def _view(self, sample: Sample, sketch: Sample) -> tuple[Floats, Floats]:
        """Place new spots on those axes, and on others that hold what the fit never saw."""

    @staticmethod
    def _evened(points: Floats) -> Floats:
        return points

    @property
    def uses_space(self) -> bool:
        return True

    @classmethod
    def fit(
        cls,
        sample: Sample,
        count: int | None,
        settings: DomainSettings,
        rng: np.random.Generator,
        progress: Callable[[], object],
    ) -> Domains:
        """Find `count` domains, or as many as are distinct. Tissue with no pattern is one domain, of no confidence."""
        spots, sections, sketch = sample.expression, sample.space.sections, _sketch(sample, rng)
        columns = top_genes(excess_variation(sketch.expression.counts), spots.genes, settings.n_top_genes, sample.mask)
        neighborhoods = Neighborhoods.of(sample.space, spots.counts.device)
        (points, fields, has_batches), landmarks = cls._learn_view(sample, sketch, columns), None
        if has_batches:
            if sections.any():
                points -= _section_shifts(neighborhoods.blurred(points), sections)
            landmarks = neighborhoods.blurred(points, random_rows(len(points), _LANDMARKS, rng))
        points = cls._evened(points)
        points = points @ (rotation := neighborhoods.patterned_axes(points, sections))
        pooled, rows = neighborhoods.pool(points), random_rows(len(points), SKETCH_SIZE, rng)
        mixtures, history = fit_mixtures(pooled.points[rows], points[rows], count, settings.stop(progress))
        del points, neighborhoods
        probabilities = mixtures.probabilities(pooled.points, pooled.noise)
        sizes = np.bincount(probabilities.argmax(axis=1))
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        mixtures, probabilities = (
            mixtures._replace(centres=mixtures.centres[:, order]),
            shares_of(probabilities[:, order]),
        )
        model = cls(
            settings=settings,
            factors=numbered_factors(len(order), stem="domain_"),
            genes=spots.genes[columns].to_numpy(),
            loadings=_profiles(spots, probabilities.argmax(axis=1), len(order))[columns],
            rotation=rotation,
            **mixtures._asdict(),
            reach=np.float32(np.quantile(mixtures.best.distances(pooled.points[rows]), 0.99)),
            landmarks=landmarks,
            **fields,
        )
        return model._result(spots, probabilities, pooled.n_spots, history)

    def project(self, sample: Sample, rng: np.random.Generator, stop: Stop) -> Domains:
        """Align each section to the fit's, and pool its spots by its own grain. Spots unlike any domain are Unknown."""
        spots, sections = sample.expression, sample.space.sections
        neighborhoods = Neighborhoods.of(sample.space, spots.counts.device)
        points, unseen = self._view(sample, _sketch(sample, rng))
        is_strange = _are_foreign(neighborhoods, points, unseen, sections)
        if self.landmarks is not None:
            blurred = neighborhoods.blurred(points)
            new = NewBatches.of(self.landmarks, blurred, sections, rng, trusting=True)
            points = points - blurred + new.aligned(self.landmarks, blurred)
        pooled = neighborhoods.pool(self._evened(points) @ self.rotation)
        mixtures = Mixtures(self.centres, self.covariances, self.weights)
        halfway = np.median(mixtures.best.gaps.min(axis=1)) / 4  # to the next domain, squared
        is_strange |= mixtures.best.distances(pooled.points) > max(STRANGE * self.reach, halfway)
        probabilities = mixtures.probabilities(pooled.points, pooled.noise) * ~is_strange[:, None]
        return self._result(spots, probabilities, pooled.n_spots, NO_ITERATIONS)

    def _result(self, spots: Expression, probabilities: Floats, n_pooled: float, history: History) -> Domains:
        codes = spots.by_obs(np.where(probabilities.any(axis=1), probabilities.argmax(axis=1), -1), -1)
        probabilities *= len(self.factors) > 1
        probabilities = spots.by_obs(probabilities)
        return Domains(
            model=self,
            history=history,
            scores=probabilities,
            empty=~spots.kept,
            calls=named_categories(codes, self.factors),
            confidence=probabilities.max(axis=1),
            pooled_spots=n_pooled,
        )


def _sketch(sample: Sample, rng: np.random.Generator) -> Sample:
    sketch = sample.take_rows(random_rows(len(sample.batches), _SKETCHES * SKETCH_SIZE, rng))
    return replace(sketch, expression=sketch.expression.persisted())


def _are_foreign(
    neighborhoods: Neighborhoods, points: Floats, others: Floats, sections: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Flag the sections, and the spots, whose spatial pattern is more of what the fit never saw than of what it did."""
    known, unseen = (neighborhoods.pattern(view, sections) for view in (points, others))
    unseen -= _FAINT * others.var(axis=0).sum()
    known_sums, unseen_sums = (np.bincount(sections, values) for values in (known, unseen))
    usual = pd.Series(known).groupby(sections).median().to_numpy().clip(0)
    return (unseen_sums > known_sums)[sections] | (unseen > np.maximum(usual[sections] / 2, known))


def _section_shifts(points: Floats, sections: NDArray[np.intp]) -> Floats:
    """Return, for each spot, what the tissue that sections share shows to be its section's batch."""
    rows = fair_rows(sections, max(SKETCH_SIZE // (sections.max() + 1), 1000), fixed_draws())
    alignment = Alignment.of(points[rows], sections[rows], trusting=True)
    return alignment.clusters.memberships(points, sections) @ alignment.shifts(points[rows])


def _profiles(spots: Expression, labels: NDArray[np.intp], count: int) -> Floats:
    """Return genes by domains. A few counts in a small domain do not make a gene its marker."""
    device = spots.counts.device
    sums = device.to_host(spots.counts.group_sums(device.xp.asarray(labels), count))
    rates = sums.sum(axis=0) / sums.sum()
    return (rates * (sums + PRIOR_COUNTS) / (sums.sum(axis=1, keepdims=True) * rates + PRIOR_COUNTS)).T
