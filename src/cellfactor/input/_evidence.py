"""Everything that a user knows about the types, under one list of names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor._names import UNKNOWN, column_names, type_key
from cellfactor.input._aliases import read_orthologues
from cellfactor.input._hierarchy import Tree, add_parents, tree_links
from cellfactor.input._labels import read_labels, read_reference
from cellfactor.input._markers import read_marker_set
from cellfactor.input._type_names import TypeNames
from cellfactor.methods import Evidence

if TYPE_CHECKING:
    from collections.abc import Sequence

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
    reference: AnnData | pd.DataFrame | None,
    reference_labels_key: str | Sequence[str] | None,
    reference_batch_key: str | None = None,
    hierarchy: Tree | None = None,
    reference_source: Source,
    orthologues: Orthologues | None,
    prefers_counts: bool = False,
) -> tuple[Evidence, dict[str, Any]]:
    """Match the evidence to a table of `gene_names`, and return it with the notes for `uns`.

    A type keeps the spelling of the user's labels, then of the reference's, then of the markers.
    """
    types, counterparts, links = TypeNames(), read_orthologues(orthologues), tree_links(hierarchy)
    codes, cells, notes = None if labels is None else read_labels(labels, types), None, dict[str, Any]()
    if reference is not None:
        cells, nested, notes = read_reference(
            reference,
            reference_labels_key,
            reference_batch_key,
            reference_source,
            genes,
            device,
            types,
            counterparts,
            prefers_counts=prefers_counts,
        )
        links = links + [link for link in nested if link[1] not in {child for _, child in links}]
    elif any(key is not None for key in (reference_labels_key, reference_batch_key, reference_source.layer)):
        raise ValueError("The arguments that begin with reference_ describe a reference. Pass reference= too.")
    matched = (
        None if markers is None else read_marker_set(adata, markers, genes, counterparts, reference_source.gene_symbols)
    )
    # Markers have no gaps to fill, so their "NA" may be noradrenergic neurons.
    places = types.add(matched.types if matched else [], lambda name: type_key(name) == type_key(UNKNOWN))
    parents = add_parents(types, links)
    column_names(types.names)  # a clash should fail before the fit, not after it

    weights, n_absent = None, np.zeros(len(types.names), np.float32)
    if matched is not None:
        weights, named = np.zeros((len(genes), len(types.names)), np.float32), places >= 0
        weights[:, places[named]], n_absent[places[named]] = matched.weights[:, named], matched.n_absent[named]
        spelling = {name: types.names[place] for name, place in zip(matched.types, places, strict=True) if place >= 0}
        matches = matched.notes["marker_matches"]
        matches["cell_type"] = matches["cell_type"].map(lambda name: spelling.get(name, name)).astype(object)
        notes |= matched.notes
    return Evidence(types.names, weights, codes, cells, parents, n_absent), notes
