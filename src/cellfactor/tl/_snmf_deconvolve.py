from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from cellfactor._docs import shared_arguments
from cellfactor._messages import progress_bar, tell, warn
from cellfactor._names import UNKNOWN
from cellfactor.input import (
    Source,
    check_objects,
    masked_names,
    read_evidence,
    read_expression,
    read_sample,
    read_space,
    section_key,
)
from cellfactor.kernels import single_threaded_blas
from cellfactor.methods import choose_flavor, deconvolution
from cellfactor.results import check_target, destination, write_result

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData
    from numpy.typing import ArrayLike

    from cellfactor.input import Orthologues, Values
    from cellfactor.markers import Markers

_MOSTLY = 0.8


@shared_arguments
@single_threaded_blas()
def snmf_deconvolve(
    adata: AnnData,
    n_components: int | None = None,
    *,
    markers: Markers | str | None = None,
    reference: AnnData | pd.DataFrame | None = None,
    reference_labels_key: str | None = None,
    reference_batch_key: str | None = None,
    reference_layer: str | None = None,
    orthologues: Orthologues | None = None,
    shares: Literal["cells", "rna"] | None = None,
    tau: float | Literal["auto"] | None = None,
    spatial_key: str = "spatial",
    library_key: str | None = None,
    mixing_key: str | None = None,
    flavor: Literal["default", "paper"] = "default",
    loss: Literal["poisson", "gamma_poisson"] | None = None,
    n_starts: int | None = None,
    n_top_genes: int | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    values: Values = "auto",
    mask_var: str | ArrayLike | None = None,
    gene_symbols: str | None = None,
    key_added: str = "snmf",
    copy: bool = False,
    rng: int | np.random.Generator | None = 0,
    device: Literal["cpu", "cuda"] | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
) -> AnnData | None:
    """Find each spot's cell types, with no prior knowledge, with markers, or with a reference.

    What the named types do not explain is `"Unknown"`. Each proportion has a standard error, and each type a
    reliability. Samples with no positions, such as bulk RNA, are deconvolved one by one.

    Parameters
    ----------
    adata
        Spots by genes: counts.
    n_components
        The number of types. With markers or a reference it is optional, and any above the number of named types are
        free factors, which take the place of `"Unknown"`.
    reference
        Labelled cells or summed samples, as counts or normalised values; or a table of genes by types.
    reference_batch_key
        The column of `reference.obs` that names each cell's study, whose depth and gene effects are then removed.
    shares
        Whether the proportions are shares of `"cells"` or of `"rna"`, which overstate large cells. By default cells,
        where the reference can know their sizes: it has raw counts of single cells, and its types share studies.
    tau
        How far a spot's own counts decide its proportions, against its neighbours' (τ). 1 turns mixing off, and
        `"auto"`, the default, chooses from the data. In the paper flavor, the mean diagonal of the mixing matrix.
    mixing_key
        A stored mixing matrix or squidpy graph, to use in place of the coordinates.
    flavor
        `"paper"` is SNMF as published. Settings left at `None` come from the flavor.
    loss
        `"poisson"`, the default, which gives the most expressed genes less weight, or `"gamma_poisson"`, with each
        gene's dispersion estimated.
    n_starts
        The number of random starts. Paper flavor only.
    {shared}

    Returns
    -------
    A copy if `copy` is set, else `None`. It writes:

    `obsm["snmf_proportions"]`
        A table of spots by types, whose rows sum to one. `"Unknown"` is its last column if the named types leave
        something unexplained, and :func:`~cellfactor.get.top_genes` then lists its genes.
    `obsm["snmf_errors"]`
        Their standard errors, from counting noise. Not in the paper flavor.
    `obs["snmf"]`, `obs["snmf_entropy"]`
        The dominant type, and the entropy of the proportions in nats.
    `obs["snmf_empty"]`
        Whether the spot has no counts in the genes of the fit, or lies off the tissue by `obs["in_tissue"]`. It then
        has equal proportions and the type `"Unknown"`.
    `varm["snmf_loadings"]`, `var["snmf_used"]`
        The loadings, and the genes of the fit.
    `uns["snmf"]`
        `params` (with the `tau` and `shares` that were used), `factors`, `dropped_types` (those found absent),
        `loss_history`, `n_iter` and `converged`. `reliability` has a number for each factor: the correlation to expect
        between its map and that of a repeat. Under 0.5, the map is mostly noise.

    Examples
    --------
    >>> cf.tl.snmf_deconvolve(slide, 7)  # doctest: +SKIP
    >>> cf.tl.snmf_deconvolve(slide, reference=cells, reference_labels_key="cell_type")  # doctest: +SKIP
    """
    check_objects(adata, reference, gene_symbols)
    check_target(adata, key_added, "snmf", copy)
    if tau is None and mixing_key is None and spatial_key == "spatial" and spatial_key not in adata.obsm:
        tell("There are no positions in obsm['spatial'], so each sample is deconvolved on its own.")
        tau = 1
    chosen = choose_flavor(
        deconvolution.FLAVORS,
        flavor,
        shares=shares,
        tau=tau,
        loss=loss,
        n_starts=n_starts,
        n_top_genes=n_top_genes,
        max_iter=max_iter,
        tol=tol,
    )
    if flavor == "paper" and (markers is not None or reference is not None):
        raise ValueError("flavor='paper' takes neither markers nor a reference. Use the default flavor.")
    source, features = Source(layer, use_raw, values, gene_symbols), masked_names(adata, mask_var, gene_symbols)
    data = read_expression(
        adata,
        source,
        device,
        needs_counts=True,
        needs_all_genes=markers is not None or reference is not None,
        features=features,
    )
    evidence, notes = read_evidence(
        adata,
        data.genes.names,
        data.expression.counts.device.name,
        markers=markers,
        reference=reference,
        reference_labels_key=reference_labels_key,
        reference_batch_key=reference_batch_key,
        reference_source=Source(reference_layer, values=values, gene_symbols=gene_symbols),
        orthologues=orthologues,
        prefers_counts=True,
    )
    library_key = section_key(adata, library_key)
    space = read_space(adata, data.expression.kept, spatial_key, library_key, mixing_key, needed=tau != 1)
    sample, settings = read_sample(adata, data, mask_var=mask_var, space=space), chosen.settings
    if tau is None and space.stored_tau is not None:
        settings = replace(settings, tau=space.stored_tau)
    elif flavor == "paper" and space.stored_tau is not None:
        raise ValueError(f"mixing_key={mixing_key!r} is a mixing matrix, which has its own tau. Leave out one of them.")

    with progress_bar("Deconvolving") as progress:
        result = chosen.model.fit(sample, evidence, n_components, settings, np.random.default_rng(rng), progress)
    if UNKNOWN in result.model.factors and (unknown := result.scores[~result.empty, -1].mean()) > _MOSTLY:
        warn(f"The named types leave {unknown:.0%} unexplained. Check that they are of this tissue, and complete.")

    adata = destination(adata, copy)
    keys = {"spatial_key": spatial_key, "library_key": library_key, "mixing_key": mixing_key, "mask_var": mask_var}
    params = {**data.source.params, **keys, "n_components": len(result.model.factors), "rng": rng}
    write_result(adata, key_added, result, data.genes, params, markers=evidence.markers, notes=notes)
    return adata if copy else None
