from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cellfactor._docs import shared_arguments
from cellfactor.input import check_objects, read_space, section_key
from cellfactor.results import check_target, destination, storable

if TYPE_CHECKING:
    from anndata import AnnData


@shared_arguments
def spatial_mixing_matrix(
    adata: AnnData,
    *,
    tau: float = 0.5,
    spatial_key: str = "spatial",
    library_key: str | None = None,
    key_added: str = "spatial_mixing",
    copy: bool = False,
) -> AnnData | None:
    """Build the sparse matrix `S` by which nearby spots mix.

    `S[i, j]` is `exp(-γ d²)`, or zero where that is under 1e-3, with rows scaled to sum to one. All sections share `γ`,
    once each is measured in its own spacing.

    Parameters
    ----------
    adata
        Spots by genes.
    tau
        The mean of the diagonal: the share of a spot that stays in place. `γ` is solved for it; 1 means no mixing.
    {shared}

    Returns
    -------
    A copy if `copy` is set, else `None`. It writes:

    `obsp["spatial_mixing"]`
        `S`, which :func:`cellfactor.tl.snmf_deconvolve` takes as `mixing_key="spatial_mixing"`.
    `uns["spatial_mixing"]`
        `params`.

    Examples
    --------
    >>> cf.pp.spatial_mixing_matrix(slide, tau=0.5, library_key="section")  # doctest: +SKIP
    """
    check_objects(adata)
    check_target(adata, key_added, "mixing", copy)
    library_key = section_key(adata, library_key)
    shares = read_space(adata, np.ones(adata.n_obs, bool), spatial_key, library_key, None, needed=True).mixing(tau)

    adata = destination(adata, copy)
    adata.obsp[key_added] = shares
    adata.uns[key_added] = {"params": storable({"tau": tau, "spatial_key": spatial_key, "library_key": library_key})}
    return adata if copy else None
