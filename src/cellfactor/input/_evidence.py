"""Everything that a user knows about the types, under one list of names."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor.input._genes import read_orthologues
from cellfactor.input._labels import TypeNames, read_labels, read_reference
from cellfactor.input._markers import read_marker_set

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import NDArray

    from cellfactor.input._expression import Expression, Source
    from cellfactor.input._genes import Orthologues
    from cellfactor.input._labels import Reference
    from cellfactor.input._marker_table import Markers


@dataclass(frozen=True)
class Evidence:
    """Markers, labels and a reference; any of them may be absent."""

    types: list[str]
    markers: NDArray[np.float32] | None
    """The data's genes by types."""
    labels: NDArray[np.intp]
    """Each row's type number, or -1."""
    reference: Reference | None
    record: dict[str, Any]
    """What the matching has to report in `uns`."""

    def markers_by_var(self, expression: Expression, n_factors: int) -> NDArray[np.float32] | None:
        """Return the markers for the object's own genes, with columns of zeros for any further factors."""
        if self.markers is None:
            return None
        padded = np.pad(self.markers, ((0, 0), (0, n_factors - len(self.types))))
        return expression.by_var(np.arange(len(padded)), padded)


def read_evidence(
    adata: AnnData,
    expression: Expression,
    *,
    markers: Markers | str | None,
    labels_key: str | None = None,
    reference: AnnData | None,
    reference_labels_key: str | None,
    reference_source: Source,
    orthologues: Orthologues | None,
    needs_counts: bool = False,
) -> Evidence:
    """Read the evidence. A type keeps the spelling of the user's labels, then of the reference's, then the markers'."""
    types, counterparts = TypeNames(), read_orthologues(orthologues)
    labels = read_labels(adata, labels_key, expression, types)
    cells = read_reference(
        reference, reference_labels_key, reference_source, expression, types, counterparts, needs_counts=needs_counts
    )
    if markers is None:
        return Evidence(types.names, None, labels, cells, {})
    matched = read_marker_set(adata, markers, expression.genes, expression.var_genes, expression.var, counterparts)
    places = types.add(matched.types)
    weights = np.zeros((len(expression.genes), len(types.names)), np.float32)
    for place, own in zip(places, matched.weights.T, strict=True):
        if place >= 0:
            weights[:, place] = np.where(own != 0, own, weights[:, place])
    return Evidence(types.names, weights, labels, cells, matched.record)
