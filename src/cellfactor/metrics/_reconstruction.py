"""How closely an embedding's factors give the data back."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cellfactor._results import read_fit
from cellfactor.input._expression import Source, read_expression
from cellfactor.input._genes import find_genes
from cellfactor.kernels import nearest, single_threaded_blas

if TYPE_CHECKING:
    from anndata import AnnData


@single_threaded_blas()
def rs_scores(adata: AnnData, key: str = "gpnmf") -> pd.DataFrame:
    """Score each cell by its distance to its own reconstruction (`R`), and to the nearest of any cell's (`S`).

    Parameters
    ----------
    adata
        Cells embedded by :func:`cellfactor.tl.gpnmf`, with the counts still where the fit found them.
    key
        The fit's `key_added`.

    Returns
    -------
    A table of cells with the columns `R` and `S`, both zero for an empty cell.

    Examples
    --------
    >>> cf.metrics.rs_scores(adata)["R"].median()  # doctest: +SKIP
    """
    fit = read_fit(adata, key, "gpnmf")
    source = Source(fit.params.get("layer"), bool(fit.params["use_raw"]), "auto", fit.params.get("gene_symbols"))
    cells = read_expression(adata, source, None)
    matrix = cells.unit_logged(find_genes(fit.record["model"]["genes"], cells.genes))
    device = matrix.device
    # In an orthonormal basis of the loadings, a distance splits into a short vector and a part outside the span.
    basis, triangle = np.linalg.qr(fit.record["model"]["loadings"])
    inside, fitted = matrix.dot(device.floats(basis)), device.floats(fit.scores[cells.kept] @ triangle.T)
    outside = device.to_host(matrix.map_values(device.xp.square).row_sums() - (inside * inside).sum(axis=1)).clip(0)
    own = device.to_host(((inside - fitted) ** 2).sum(axis=1))
    closest = np.minimum(nearest(device, inside, fitted, 1)[1][:, 0] ** 2, own)
    scores = cells.by_obs(np.sqrt(outside[:, None] + np.column_stack([own, closest])))
    return pd.DataFrame(scores, adata.obs_names, ["R", "S"])
