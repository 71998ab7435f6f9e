from __future__ import annotations

import pandas as pd
from anndata import AnnData

from cellfactor._lazy import in_memory
from cellfactor._messages import some, warn
from cellfactor.results import read_fit

# What scanpy keeps in `uns` about the genes or their values, and would take to be true of the factors.
_OF_GENES = {"log1p", "hvg", "pca", "rank_genes_groups", "rank_genes_groups_filtered"}


def as_anndata(adata: AnnData, key: str | None = None) -> AnnData:
    """Return a fit's scores as an object of their own, in which each type or factor stands where a gene would.

    Every scanpy and squidpy plot and test that takes a gene's name then takes a factor's.

    Parameters
    ----------
    adata
        An object fitted by any tool. It is not changed, now or by anything done to the result.
    key
        The stem under which the fit is stored. It can be left out where there is only one.

    Returns
    -------
    Cells or spots by factors, with the same `obs`, `obsm`, `obsp`, colours and images.

    `X`
        An annotation's scores, an embedding's coordinates, or a deconvolution's proportions.
    `var_names`
        The true names, such as `"NK/T"`, which a column of `obsm` has to spell `"NK_T"`.
    `layers["usages"]`
        For an embedding, the raw scores.

    Examples
    --------
    >>> sc.pl.umap(cf.get.as_anndata(cells, key="gpnmf"), color="factor_3")  # doctest: +SKIP
    >>> sq.gr.spatial_autocorr(cf.get.as_anndata(slide))  # doctest: +SKIP
    """
    fit = read_fit(adata, key)
    obs = adata.obs.copy()
    if clashes := [name for name in fit.factors if name in obs]:
        warn(f"scanpy cannot tell the factors {some(clashes)} from the columns of obs, so those now end in '_obs'.")
        obs = obs.rename(columns={name: f"{name}_obs" for name in clashes})
    usages = adata.obsm.get(f"{fit.key}_usages") if fit.tool == "gpnmf" else None
    return AnnData(
        fit.scores.copy(),
        obs,
        pd.DataFrame(index=pd.Index(fit.factors, dtype=object)),
        uns={name: in_memory(entry) for name, entry in adata.uns.items() if name not in _OF_GENES},
        obsm={name: in_memory(entry).copy() for name, entry in adata.obsm.items()},
        obsp={name: in_memory(entry).copy() for name, entry in adata.obsp.items()},
        layers=None if usages is None else {"usages": in_memory(usages).copy()},
    )
