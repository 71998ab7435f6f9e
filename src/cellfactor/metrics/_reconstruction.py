"""How closely an embedding's factors give the data back."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cellfactor._lazy import in_memory
from cellfactor.input import Source, match_genes, read_expression
from cellfactor.kernels import TINY, nearest, single_threaded_blas
from cellfactor.results import read_fit, stored_gene_names

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import NDArray

    from cellfactor.geometry import Expression
    from cellfactor.kernels import Array, Matrix


class _Reconstruction:
    """The data and its reconstruction on the fit's own scale, in an orthonormal basis of the loadings.

    There a distance splits into a short vector and a part outside their span, so no dense array is needed.
    """

    def __init__(self, adata: AnnData, key: str) -> None:
        fit = read_fit(adata, key, "gpnmf")
        source = Source(
            fit.params.get("layer"), bool(fit.params["use_raw"]), fit.params["values"], fit.params.get("gene_symbols")
        )
        data = read_expression(adata, source, None, needs_counts=True, features=fit.record["model"]["genes"])
        self.cells: Expression = data.expression.take_rows(~fit.empty[data.expression.kept])
        places, loadings = (
            match_genes(stored_gene_names(fit.record), data.genes.names).genes,
            fit.record["model"]["loadings"],
        )
        if n_lost := len(loadings) - len(places):
            raise ValueError(f"The object has lost {n_lost} of the fit's genes. Score it before subsetting genes.")
        scores = in_memory(adata.obsm[f"{key}_usages"])[self.cells.kept]
        device = self.cells.counts.device
        if fit.params["flavor"] == "default":
            counts = self.cells.counts.take_columns(places)
            depths, spreads = counts.row_sums() + TINY, np.sqrt(loadings @ scores.sum(axis=0) / scores.sum() + TINY)
            self.matrix: Matrix = counts.scale_rows(1 / depths).scale_columns(1 / spreads).persist()
            scores, loadings = scores / device.to_host(depths)[:, None], loadings / spreads[:, None]
        else:
            self.matrix = self.cells.unit_logged(places).persist()
        self.basis, triangle = np.linalg.qr(loadings)
        self.inside: Array = self.matrix.dot(device.floats(self.basis))
        self.fitted: Array = device.floats(scores @ triangle.T)
        self.squares: NDArray[np.float64] = device.to_host(self.matrix.map_values(np.square).row_sums()).astype(float)
        self.outside = (self.squares - device.to_host((self.inside**2).sum(axis=1))).clip(0)
        self.own = device.to_host(((self.inside - self.fitted) ** 2).sum(axis=1))


@single_threaded_blas()
def reconstruction_scores(adata: AnnData, key: str = "gpnmf") -> dict[str, float]:
    """Say how much of the data an embedding's factors give back.

    The scale is the fit's own: logged counts of unit length, or for the default flavor each gene's share of a cell's
    counts over the root of its mean share.

    Parameters
    ----------
    adata
        Cells embedded by :func:`cellfactor.tl.gpnmf`, with the counts still where the fit found them.
    key
        The fit's `key_added`.

    Returns
    -------
    `explained_variance`, one minus the squared residuals over the genes' summed squared deviations, and `rmse`.

    Examples
    --------
    >>> cf.metrics.reconstruction_scores(adata)["explained_variance"]  # doctest: +SKIP
    """
    parts = _Reconstruction(adata, key)
    n_cells, n_genes = parts.matrix.shape
    residual, sums = (parts.outside + parts.own).sum(), parts.matrix.device.to_host(parts.matrix.column_sums())
    deviations = parts.squares.sum() - (sums.astype(float) ** 2).sum() / n_cells
    return {
        "explained_variance": float(1 - residual / (deviations + TINY)),
        "rmse": float(np.sqrt(residual / n_cells / n_genes)),
    }


@single_threaded_blas()
def rs_scores(adata: AnnData, key: str = "gpnmf") -> pd.DataFrame:
    """Score each cell by its distance to its own reconstruction (`R`), and to the nearest of any cell's (`S`).

    The scale is that of :func:`reconstruction_scores`.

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
    parts = _Reconstruction(adata, key)
    closest = np.minimum(nearest(parts.matrix.device, parts.inside, parts.fitted, 1)[1][:, 0] ** 2, parts.own)
    scores = parts.cells.by_obs(np.sqrt(parts.outside[:, None] + np.column_stack([parts.own, closest])))
    return pd.DataFrame(scores, adata.obs_names, ["R", "S"])
