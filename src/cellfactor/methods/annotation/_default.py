"""The default annotation: loadings anchored to the cells that the evidence singles out, then a convex fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import draw_sketch, marker_scores, neighbor_count, neighborhoods, top_genes, variability
from cellfactor.methods import History, Settings
from cellfactor.methods.annotation._anchors import class_moments, fit_mixture, pool, present_types
from cellfactor.methods.annotation._model import Annotation, AnnotationModel
from cellfactor.methods.annotation._reference import profile_reference
from cellfactor.methods.annotation._sources import label_scores, reference_scores
from cellfactor.methods.annotation._unknown import unknown_populations

if TYPE_CHECKING:
    from collections.abc import Callable

    from cellfactor.geometry import Floats, Neighborhoods
    from cellfactor.methods import Evidence, Sample


@dataclass(frozen=True)
class AnchoredSettings(Settings):
    """The default flavor's."""

    flavor: str = "default"
    max_iter: int = 100
    tol: float = 1e-5
    n_top_genes: int = 2000
    n_neighbors: int | None = None
    marker_weight: float = 1.0
    label_weight: float = 3.0
    reference_weight: float = 3.0


class AnchoredModel(AnnotationModel):
    """Loadings that are the mean profiles of the cells which the evidence singles out."""

    @classmethod
    def fit(
        cls,
        sample: Sample,
        evidence: Evidence,
        settings: AnchoredSettings,
        rng: np.random.Generator,
        progress: Callable[[], object],
    ) -> Annotation:
        """Learn the loadings on a sketch of the cells, which is all of them unless they are very many."""
        query, batches, links, mask = sample.expression, sample.batches, sample.connectivities, sample.mask
        given, stop = (
            np.full(len(batches), -1) if evidence.labels is None or not settings.label_weight else evidence.labels,
            settings.stop(progress),
        )
        chosen = draw_sketch(query, rng, given) if links is None else np.ones(len(batches), bool)
        sketch, labels, n_types = query.take_rows(chosen).persisted(), given[chosen], len(evidence.types)
        scores = variability([sketch], [np.arange(len(query.genes))])
        wanted = (
            np.zeros(len(scores), bool)
            if evidence.markers is None or not settings.marker_weight
            else (evidence.markers != 0).sum(axis=1) > 0
        )
        profiles = None
        if evidence.reference is not None and settings.reference_weight:
            profiles = profile_reference(evidence.reference, (scores > -np.inf) & (True if mask is None else mask), rng)
            wanted |= profiles.informative
        columns = top_genes(scores, query.genes, settings.n_top_genes, mask, wanted)
        n_neighbors = neighbor_count(settings.n_neighbors, len(labels))
        settings = replace(settings, n_neighbors=n_neighbors)
        cells = neighborhoods(sketch.logged(columns), batches[chosen], links, n_neighbors, rng)

        sources, observed = [], np.isin(np.arange(n_types), labels)
        labelled = observed.copy()
        if evidence.markers is not None and (evidence.markers[columns] > 0).any():
            sources.append((marker_scores(cells, evidence.markers[columns]), settings.marker_weight))
        if labelled.any():
            sources.append((label_scores(cells, labels), settings.label_weight))
        if profiles is not None:
            sources.append((reference_scores(cells, profiles.take(columns)), settings.reference_weight))
            observed[profiles.types] = True
        sources = [(source, weight) for source, weight in sources if weight > 0]
        if not sources:
            raise ValueError(
                "No cell expresses any marker, or all evidence has a weight of zero. Check the markers and weights."
            )

        matches, support = pool(sources, n_types)
        unknown = unknown_populations(cells, np.where(labels < 0, support, np.inf), matches.argmax(axis=1))
        shares, n_iter = np.zeros((len(labels), n_types), np.float32), 0
        if (named := np.flatnonzero(~unknown.any(axis=1))).size:
            # A few labels often miss a type, so their share of the weight must not thin the markers' case for it.
            total = sum(weight for _, weight in sources)
            rest = total - settings.label_weight * labelled.any()
            alive = present_types(matches[named] * total / (rest or total), observed, labelled)
            own, n_iter = fit_mixture(
                cells.aligned[named], matches[named][:, alive], labels[named, None] == alive, stop
            )
            shares[np.ix_(named, alive)] = own * np.isin(np.arange(len(alive)), own.argmax(axis=1))
        shares = np.hstack([shares, unknown])
        model = cls(
            settings=settings,
            factors=evidence.types,
            genes=query.genes[columns].to_numpy(),
            loadings=cells.profiles(shares) * cells.spreads[:, None],
            spreads=cells.spreads,
            nuisance=_nuisance(cells, shares),
        )
        result = model.score(query, stop)
        return model.call(
            query, result.scores, History.of(result, n_iter), evidence.labels, keep_labels=settings.label_weight > 0
        )


def _nuisance(cells: Neighborhoods, shares: Floats) -> Floats:
    """Find the directions in which the cells of one factor still differ."""
    variances, axes = np.linalg.eigh(class_moments(cells.components.astype(np.float64), shares)[1])
    noise = max(float(np.median(variances)), 0.3)
    scaled = axes * np.sqrt(1 - noise / np.maximum(variances, noise))
    return cells.axes @ scaled[:, len(axes) // 2 :].astype(np.float32)
