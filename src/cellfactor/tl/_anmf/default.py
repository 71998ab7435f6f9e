"""The default annotation: loadings anchored to the cells that the evidence singles out, then a convex fit."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor.input._landscape import survey
from cellfactor.input._selection import top_genes, variability
from cellfactor.input._sketch import draw_sketch
from cellfactor.tl._anmf.anchors import class_moments, pool, present_types, settle
from cellfactor.tl._anmf.model import Annotation, score_cells
from cellfactor.tl._anmf.reference import profile_reference
from cellfactor.tl._anmf.sources import label_opinion, marker_opinion, reference_opinion
from cellfactor.tl._anmf.unknown import unknown_populations

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from scipy import sparse

    from cellfactor.input._evidence import Evidence
    from cellfactor.input._expression import Expression
    from cellfactor.input._landscape import Floats, Landscape
    from cellfactor.solvers import Stop


def fit_anchored(
    query: Expression,
    evidence: Evidence,
    mask: NDArray[np.bool_] | None,
    links: sparse.csr_matrix | None,
    batches: NDArray[np.intp],
    settings: dict[str, Any],
    rng: np.random.Generator,
    stop: Stop,
) -> Annotation:
    """Learn the loadings on a sketch of the cells, which is all of them unless they are very many, and score all."""
    chosen = draw_sketch(query, rng, evidence.labels) if links is None else np.ones(len(batches), bool)
    sketch, labels, n_types = query.take_own_rows(chosen).persisted(), evidence.labels[chosen], len(evidence.types)
    scores = variability([sketch], [np.arange(len(query.genes))])
    wanted = np.zeros(len(scores), bool) if evidence.markers is None else (evidence.markers != 0).sum(axis=1) > 0
    profiles = None
    if evidence.reference is not None:
        profiles = profile_reference(evidence.reference, (scores > -np.inf) & (True if mask is None else mask), rng)
        wanted |= profiles.informative
    columns = top_genes(scores, query.genes, settings["n_top_genes"], mask, wanted)
    cells = survey(sketch.logged(columns), batches[chosen], links, settings["n_neighbors"], rng)

    opinions, observed = [], np.isin(np.arange(n_types), labels)
    labelled = observed.copy()
    if evidence.markers is not None and (evidence.markers[columns] > 0).any():
        opinions.append((marker_opinion(cells, evidence.markers[columns]), settings["marker_weight"]))
    if labelled.any():
        opinions.append((label_opinion(cells, labels), settings["label_weight"]))
    if profiles is not None:
        opinions.append((reference_opinion(cells, profiles.take(columns)), settings["reference_weight"]))
        observed[profiles.types] = True
    opinions = [(opinion, weight) for opinion, weight in opinions if weight > 0]
    if not opinions:
        raise ValueError(
            "No cell expresses any marker, or all evidence has a weight of zero. Check the markers and weights."
        )

    matches, support = pool(opinions, n_types)
    unknown = unknown_populations(cells, np.where(labels < 0, support, np.inf), matches.argmax(axis=1))
    shares, n_iter = np.zeros((len(labels), n_types), np.float32), 0
    if (named := np.flatnonzero(~unknown.any(axis=1))).size:
        # A few labels often miss a type, so their share of the weight must not thin the markers' case for it.
        total = sum(weight for _, weight in opinions)
        rest = total - settings["label_weight"] * labelled.any()
        alive = present_types(matches[named] * total / (rest or total), observed, labelled)
        own, n_iter = settle(cells.aligned[named], matches[named][:, alive], labels[named, None] == alive, stop)
        shares[np.ix_(named, alive)] = own * np.isin(np.arange(len(alive)), own.argmax(axis=1))
    model = _model(cells, np.hstack([shares, unknown]))
    result = score_cells(query.logged(columns), model, stop)
    return Annotation(columns, replace(result, n_iter=result.n_iter + n_iter), model)


def _model(cells: Landscape, shares: Floats) -> dict[str, Floats]:
    """Take each factor's loadings from its cells, and the nuisance directions from how those cells still differ."""
    variances, axes = np.linalg.eigh(class_moments(cells.components.astype(np.float64), shares)[1])
    noise = max(float(np.median(variances)), 0.3)
    nuisance = cells.axes @ (axes * np.sqrt(1 - noise / np.maximum(variances, noise)))[:, len(axes) // 2 :].astype(
        np.float32
    )
    return {"loadings": cells.profiles(shares) * cells.spreads[:, None], "spreads": cells.spreads, "nuisance": nuisance}
