from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cellfactor._docs import shared_arguments
from cellfactor._names import column_names
from cellfactor.input import check_objects, gene_names, read_marker_set, read_orthologues
from cellfactor.results import check_key, destination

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
        `types` (their true names), `missing_markers` and `dropped_types`.

    Examples
    --------
    >>> cf.pp.marker_matrix(adata, {"B": ["CD79A", "MS4A1"], "NK": ["GNLY", "NKG7"]})  # doctest: +SKIP
    """
    check_key(key_added)
    check_objects(adata, gene_symbols=gene_symbols)
    var_genes = gene_names(adata.var, gene_symbols)
    rows, genes = pd.factorize(var_genes)
    matched = read_marker_set(adata, markers, genes, var_genes, adata.var, read_orthologues(orthologues))
    table = pd.DataFrame(matched.weights[rows], adata.var_names, column_names(matched.types))

    adata = destination(adata, copy)
    adata.varm[key_added] = table
    adata.uns[key_added] = {"types": np.array(matched.types, object), **matched.record}
    return adata if copy else None
