from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from cellfactor._docs import shared_arguments
from cellfactor._messages import progress_bar
from cellfactor._results import check_key, destination, history, numbered_factors
from cellfactor.input._columns import read_groups, renumbered
from cellfactor.input._expression import Source, check_symbols, read_expression
from cellfactor.input._graphs import stored_graph
from cellfactor.input._selection import excess_variation, top_genes, variability
from cellfactor.input._sketch import draw_sketch
from cellfactor.kernels import single_threaded_blas
from cellfactor.solvers import Stop, check_rank
from cellfactor.tl._embed.default import fit_gamma_poisson, place_cells
from cellfactor.tl._embed.family import fit_family
from cellfactor.tl._presets import settings_for
from cellfactor.tl._store import store

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import ArrayLike

    from cellfactor.input._expression import Values

_USUAL_RANK = 30
_SKETCHES = 4  # fine structure takes more cells to learn than types do


@shared_arguments
@single_threaded_blas()
def gpnmf(
    adata: AnnData,
    n_components: int | None = None,
    *,
    batch_key: str | None = None,
    neighbors_key: str | None = None,
    flavor: Literal["default", "paper", "nmf", "masked", "gnmf", "rnmf", "rgnmf"] = "default",
    n_neighbors: int | None = None,
    graph_weight: float | None = None,
    n_top_genes: int | None = None,
    layer: str | None = None,
    use_raw: bool = False,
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
    batch_key
        The column of `obs` that names each cell's batch, to keep batch out of the embedding. Default flavor only.
    flavor
        `"paper"` is GPNMF as published. `"nmf"`, `"masked"` (zeros left out), `"gnmf"` (with a graph), `"rnmf"`
        (robust) and `"rgnmf"` (both) are the least-squares methods that its paper compares it with. Settings left at
        `None` come from the flavor.
    n_neighbors
        The neighbours of each cell in the graph.
    graph_weight
        The pull between neighbours, as a share of what a typical cell's own counts tell. Otherwise the paper's λ.
    {shared}

    Returns
    -------
    A copy if `copy` is set, else `None`. It writes:

    `obsm["X_gpnmf"]`
        The embedding, for Euclidean distances.
    `obsm["gpnmf_usages"]`
        The raw scores. In the default flavor they are counts, with `counts ≈ usages @ loadings.T`.
    `varm["gpnmf_loadings"]`, `var["gpnmf_used"]`
        The loadings, and the genes of the fit.
    `obs["gpnmf_empty"]`
        Whether the cell has no counts in those genes.
    `uns["gpnmf"]`
        `params`, `loss_history`, `n_iter`, `converged`, and in `model` each gene's `dispersion`.

    Examples
    --------
    >>> cf.tl.gpnmf(adata, layer="counts")  # doctest: +SKIP
    >>> sc.pp.neighbors(adata, use_rep="X_gpnmf")  # doctest: +SKIP
    """
    check_key(key_added)
    check_symbols(gene_symbols, adata)
    settings = settings_for(
        "gpnmf",
        flavor,
        n_neighbors=n_neighbors,
        graph_weight=graph_weight,
        n_top_genes=n_top_genes,
        max_iter=max_iter,
        tol=tol,
    )
    source = Source(layer, use_raw, values, gene_symbols)
    cells = read_expression(adata, source, device, needs_counts=True)
    if batch_key is not None and flavor != "default":
        raise ValueError(f"flavor={flavor!r} has no use for batch_key. Leave it out, or use the default flavor.")
    generator, mask = np.random.default_rng(rng), cells.masked_genes(adata, mask_var)
    sketched = flavor == "default" and neighbors_key is None
    sample = cells.take_own_rows(draw_sketch(cells, generator, scale=_SKETCHES)).persisted() if sketched else cells
    scores = (
        excess_variation(sample.counts) if flavor == "default" else variability([cells], [np.arange(len(cells.genes))])
    )
    columns = top_genes(scores, cells.genes, settings["n_top_genes"], mask)
    full = ~cells.empty_in(columns)
    cells, sample = cells.take_rows(full), sample.take_rows(full)

    shape = (sample.counts.shape[0], len(columns))
    usual = min(_USUAL_RANK, math.isqrt(min(shape))) if flavor == "default" else min(math.isqrt(shape[1]), shape[0])
    rank = usual if n_components is None else n_components
    check_rank(rank, shape, ("cells", "genes"))
    batches = read_groups(adata, batch_key, "batch_key", cells.kept)
    links = None if neighbors_key is None else stored_graph(adata, neighbors_key, cells.kept)
    params = {"flavor": flavor, "n_components": rank, "batch_key": batch_key, **settings, **source.params}
    with progress_bar("Embedding") as progress:
        stop = Stop(settings["max_iter"], settings["tol"], progress)
        if flavor != "default":
            fit = fit_family(cells.unit_logged(columns).persist(), rank, links, params, generator, stop)
        else:
            own_batches = renumbered(batches[sample.kept[cells.kept]])
            fit = fit_gamma_poisson(sample, columns, rank, own_batches, links, settings, generator, stop)
            if shape[0] < len(batches):
                placed = place_cells(
                    cells, columns, fit.model, batches if batches.any() else None, settings["n_neighbors"], stop
                )
                fit = replace(placed, result=replace(fit.result, scores=placed.result.scores))

    adata = destination(adata, copy)
    store(
        adata,
        key_added,
        "gpnmf",
        cells,
        columns,
        factors=numbered_factors(rank),
        scores=cells.by_obs(fit.coordinates),
        model=fit.model,
        usages=cells.by_obs(fit.result.scores),
        record={**history(fit.result), "params": params},
    )
    return adata if copy else None
