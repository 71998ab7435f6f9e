"""Everything that a user knows about the types, under one list of names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cellfactor.input._genes import read_orthologues
from cellfactor.input._labels import TypeNames, read_labels, read_reference
from cellfactor.input._markers import read_marker_set
from cellfactor.methods import Evidence

if TYPE_CHECKING:
    from anndata import AnnData

    from cellfactor.input._expression import Data, Source
    from cellfactor.input._genes import Orthologues
    from cellfactor.markers import Markers


def read_evidence(
    adata: AnnData,
    data: Data,
    *,
    markers: Markers | str | None,
    labels_key: str | None = None,
    reference: AnnData | None,
    reference_labels_key: str | None,
    reference_source: Source,
    orthologues: Orthologues | None,
    needs_counts: bool = False,
) -> tuple[Evidence, dict[str, Any]]:
    """Return the evidence, and what its matching has to report in `uns`.

    A type keeps the spelling of the user's labels, then of the reference's, then of the markers.
    """
    expression = data.expression
    types, counterparts = TypeNames(), read_orthologues(orthologues)
    labels = read_labels(adata, labels_key, expression, types)
    cells = read_reference(
        reference, reference_labels_key, reference_source, data, types, counterparts, needs_counts=needs_counts
    )
    if markers is None:
        return Evidence(types.names, None, labels, cells), {}
    matched = read_marker_set(adata, markers, expression.genes, data.var_genes, data.var, counterparts)
    places = types.add(matched.types)
    weights = np.zeros((len(expression.genes), len(types.names)), np.float32)
    for place, own in zip(places, matched.weights.T, strict=True):
        if place >= 0:
            weights[:, place] = np.where(own != 0, own, weights[:, place])
    return Evidence(types.names, weights, labels, cells), matched.record


def marker_frame(evidence: Evidence, data: Data) -> pd.DataFrame | None:
    """Return the markers as they were matched: genes by types."""
    return None if evidence.markers is None else pd.DataFrame(evidence.markers, data.expression.genes, evidence.types)
