from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cellfactor._docs import shared_arguments
from cellfactor._names import column_names
from cellfactor.input import check_objects, distinct_genes, gene_names, read_marker_set, read_orthologues, used_features
from cellfactor.results import check_target, destination, marker_notes_key

if TYPE_CHECKING:
    from anndata import AnnData

    from cellfactor.input import Orthologues
    from cellfactor.markers import Markers


@shared_arguments
def marker_matrix(
    adata: AnnData,
    markers: Markers | str,
    *,
    orthologues: Orthologues | None = None,
    gene_symbols: str | None = None,
    key_added: str = "markers",
    copy: bool = False,
) -> AnnData | None:
    """Match markers to the genes of `adata`, as a table of genes by types.

    Parameters
    ----------
    adata
        Cells or spots by genes.
    {shared}

    Returns
    -------
    A copy if `copy` is set, else `None`. It writes:

    `varm["markers"]`
        Genes by types: positive for markers, negative for negative markers. The tools take `markers="markers"`.
    `uns["markers"]`
        `types` (their true names), `marker_matches`, `missing_markers` and `dropped_types`. If you keep something of
        your own there, these go to `uns["markers_matrix"]`.

    Examples
    --------
    >>> cf.pp.marker_matrix(adata, {"B": ["CD79A", "MS4A1"], "NK": ["GNLY", "NKG7"]})  # doctest: +SKIP
    """
    check_objects(adata, gene_symbols=gene_symbols)
    check_target(adata, key_added, "markers", copy)
    names = gene_names(adata.var, gene_symbols)
    genes = distinct_genes(names, used_features(adata.var, names))
    matched = read_marker_set(adata, markers, genes.names, read_orthologues(orthologues), gene_symbols)
    table = pd.DataFrame(matched.weights, genes.names.iloc[:, 0], column_names(matched.types))

    adata = destination(adata, copy)
    adata.varm[key_added] = table.reindex(genes.of_var, fill_value=0).set_axis(adata.var_names)
    adata.uns[marker_notes_key(adata.uns, key_added)] = {"types": np.array(matched.types, object), **matched.notes}
    return adata if copy else None
