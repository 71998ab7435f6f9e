from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from cellfactor._docs import shared_arguments
from cellfactor._messages import progress_bar, tell
from cellfactor.input import Source, check_objects, masked_names, read_expression, read_sample
from cellfactor.kernels import single_threaded_blas
from cellfactor.methods import choose_flavor, embedding
from cellfactor.results import check_target, destination, write_result

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from numpy.typing import ArrayLike

    from cellfactor.input import Values


@shared_arguments
@single_threaded_blas()
def gpnmf(
    adata: AnnData,
    n_components: int | None = None,
    *,
    n_starts: int | None = None,
    batch_key: str | Sequence[str] | None = None,
    neighbors_key: str | None = None,
    flavor: Literal["default", "paper", "nmf", "masked", "gnmf", "rnmf", "rgnmf"] = "default",
    n_neighbors: int | None = None,
    graph_weight: float | None = None,
    n_top_genes: int | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    values: Values = "auto",
    mask_var: str | ArrayLike | None = None,
    gene_symbols: str | None = None,
    key_added: str = "gpnmf",
    copy: bool = False,
    rng: int | np.random.Generator | None = 0,
    device: Literal["cpu", "cuda"] | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
) -> AnnData | None:
    """Embed cells by a Gamma-Poisson factorization of their counts, with a prior that pulls neighbours together.

    Parameters
    ----------
    adata
        Cells by genes: counts.
    n_components
        The number of factors. By default 30, or the root of the number of cells or genes if that is less. In the other
        flavors, the root of the number of genes.
    n_starts
        How many random starts to take the consensus of, for programs that recur; 10 is usual. Default flavor only.
    batch_key
        The column or columns of `obs` that name each cell's batch. What populations that the batches share show to be
        batch is kept out of the embedding. Default flavor only.
    flavor
        `"paper"` is GPNMF as published. `"nmf"`, `"masked"` (zeros left out), `"gnmf"` (with a graph), `"rnmf"`
        (robust) and `"rgnmf"` (both) are the least-squares methods that its paper compares it with. Settings left at
        `None` come from the flavor.
    n_neighbors
        The neighbours of each cell in the graph. By default 15, or fewer among under 375 cells.
    graph_weight
        The pull between neighbours, as a share of what a typical cell's own counts tell: by default 0.25, or
        0 along a very long trajectory. In the other flavors, the paper's λ.
    {shared}

    Returns
    -------
    A copy if `copy` is set, else `None`. It writes:

    `obsm["X_gpnmf"]`
        The embedding, for Euclidean distances.
    `obsm["gpnmf_usages"]`
        The raw scores. In the default flavor they are counts, with `counts ≈ usages @ loadings.T`.
    `varm["gpnmf_loadings"]`, `var["gpnmf_used"]`
        The loadings, and the genes of the fit. Other genes that follow the factors have loadings too.
    `obs["gpnmf_empty"]`
        Whether the cell has no counts in those genes.
    `uns["gpnmf"]`
        `params`, `loss_history`, `n_iter`, `converged`, and in `model` each gene's `dispersion`. For each factor,
        `kinds` says whether it is a type's `"identity"` or an `"activity"` of unlike cells, and with `n_starts`,
        `stability` is the share of the starts that found it.

    Examples
    --------
    >>> cf.tl.gpnmf(adata, layer="counts")  # doctest: +SKIP
    >>> sc.pp.neighbors(adata, use_rep="X_gpnmf")  # doctest: +SKIP
    """
    check_objects(adata, gene_symbols=gene_symbols)
    check_target(adata, key_added, "gpnmf", copy)
    chosen = choose_flavor(
        embedding.FLAVORS,
        flavor,
        n_starts=n_starts,
        n_neighbors=n_neighbors,
        graph_weight=graph_weight,
        n_top_genes=n_top_genes,
        max_iter=max_iter,
        tol=tol,
    )
    if batch_key is not None and flavor != "default":
        raise ValueError(f"flavor={flavor!r} has no use for batch_key. Leave it out, or use the default flavor.")
    source, features = Source(layer, use_raw, values, gene_symbols), masked_names(adata, mask_var, gene_symbols)
    data = read_expression(adata, source, device, needs_counts=True, needs_all_genes=False, features=features)
    sample = read_sample(adata, data, batch_key=batch_key, neighbors_key=neighbors_key, mask_var=mask_var)

    with progress_bar("Embedding") as progress:
        result = chosen.model.fit(sample, n_components, chosen.settings, np.random.default_rng(rng), progress)
    if (matched := result.model.is_matched) is not None and not matched.all():
        tell(f"{(~matched).sum()} of {len(matched)} batches share too little with the rest, and are not corrected.")

    adata = destination(adata, copy)
    keys = {"batch_key": batch_key, "neighbors_key": neighbors_key, "mask_var": mask_var}
    params = {**data.source.params, **keys, "n_components": len(result.model.factors), "rng": rng}
    write_result(adata, key_added, result, data.genes, params)
    return adata if copy else None
