"""Everything that a user knows about the types, under one list of names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor._names import UNKNOWN, column_names, type_key
from cellfactor.input._aliases import read_orthologues
from cellfactor.input._labels import read_labels, read_reference
from cellfactor.input._markers import read_marker_set
from cellfactor.input._type_names import TypeNames
from cellfactor.methods import Evidence

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

    from cellfactor.input._aliases import Orthologues
    from cellfactor.input._source import Source
    from cellfactor.markers import Markers


def read_evidence(
    adata: AnnData,
    genes: pd.DataFrame,
    device: str,
    *,
    markers: Markers | str | None,
    labels: pd.Series | None = None,
    reference: AnnData | None,
    reference_labels_key: str | None,
    reference_source: Source,
    orthologues: Orthologues | None,
    needs_counts: bool = False,
) -> tuple[Evidence, dict[str, Any]]:
    """Match the evidence to a table of `gene_names`, and return it with the notes for `uns`.

    A type keeps the spelling of the user's labels, then of the reference's, then of the markers.
    """
    types, counterparts, notes = TypeNames(), read_orthologues(orthologues), dict[str, Any]()
    codes, cells, weights = None if labels is None else read_labels(labels, types), None, None
    if reference is not None:
        cells, notes = read_reference(
            reference,
            reference_labels_key,
            reference_source,
            genes,
            device,
            types,
            counterparts,
            needs_counts=needs_counts,
        )
    elif reference_labels_key is not None or reference_source.layer is not None:
        raise ValueError("reference_labels_key and reference_layer describe a reference. Pass reference= too.")
    if markers is not None:
        matched = read_marker_set(adata, markers, genes, counterparts, reference_source.gene_symbols)
        # Markers have no gaps to fill, so their "NA" may be noradrenergic neurons.
        places = types.add(matched.types, lambda name: type_key(name) == type_key(UNKNOWN))
        weights = np.zeros((len(genes), len(types.names)), np.float32)
        weights[:, places[places >= 0]] = matched.weights[:, places >= 0]
        spelling = {name: types.names[place] for name, place in zip(matched.types, places, strict=True) if place >= 0}
        matches = matched.notes["marker_matches"]
        matches["cell_type"] = matches["cell_type"].map(lambda name: spelling.get(name, name)).astype(object)
        notes |= matched.notes
    column_names(types.names)  # a clash should fail before the fit, not after it
    return Evidence(types.names, weights, codes, cells), notes
