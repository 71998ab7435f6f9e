from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cellfactor._docs import shared_arguments
from cellfactor._results import check_key, column_names, destination
from cellfactor.input._expression import check_symbols
from cellfactor.input._genes import gene_names, read_orthologues
from cellfactor.input._markers import read_marker_set

if TYPE_CHECKING:
    from anndata import AnnData

    from cellfactor.input._genes import Orthologues
    from cellfactor.input._marker_table import Markers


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
    check_symbols(gene_symbols, adata)
    var_genes = gene_names(adata.var, gene_symbols)
    rows, genes = pd.factorize(var_genes)
    matched = read_marker_set(adata, markers, genes, var_genes, adata.var, read_orthologues(orthologues))
    table = pd.DataFrame(matched.weights[rows], adata.var_names, column_names(matched.types))

    adata = destination(adata, copy)
    adata.varm[key_added] = table
    adata.uns[key_added] = {"types": np.array(matched.types, object), **matched.record}
    return adata if copy else None
