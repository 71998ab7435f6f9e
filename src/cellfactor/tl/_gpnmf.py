from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from cellfactor._docs import shared_arguments
from cellfactor._messages import progress_bar
from cellfactor._results import check_key, destination, history, write_fit
from cellfactor.input._columns import read_groups
from cellfactor.input._expression import Source, check_symbols, read_expression
from cellfactor.input._graphs import gaussian_graph, neighbor_distances, stored_graph
from cellfactor.input._selection import top_genes, variability
from cellfactor.kernels import single_threaded_blas
from cellfactor.solvers import Graph, LeastSquares, Stop, check_rank, make_start
from cellfactor.tl._presets import settings_for

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import ArrayLike

    from cellfactor.input._expression import Values

_LOSSES: dict[str, dict[str, Any]] = {
    "default": {"reweight": "gamma_poisson"},
    "paper": {"reweight": "gamma_poisson"},
    "masked": {"masked": True},
    "rnmf": {"reweight": "plain"},
    "rgnmf": {"reweight": "plain"},
}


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
    """Embed cells by a factorization with a cell graph.

    Parameters
    ----------
    adata
        Cells by genes: counts.
    n_components
        The number of factors. By default the square root of the number of genes in the fit.
    batch_key
        The column of `obs` that names each cell's batch.
    flavor
        `"paper"` is GPNMF as published. Settings left at `None` come from the flavor.
    n_neighbors
        The neighbours of each cell in the graph.
    graph_weight
        The pull between neighbours (the paper's λ).
    {shared}

    Returns
    -------
    A copy if `copy` is set, else `None`. It writes:

    `obsm["X_gpnmf"]`
        The embedding.
    `varm["gpnmf_loadings"]`, `var["gpnmf_used"]`
        The loadings, and the genes of the fit.
    `obs["gpnmf_empty"]`
        Whether the cell has no counts in those genes.
    `uns["gpnmf"]`
        `params`, `loss_history`, `n_iter` and `converged`.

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
    read_groups(adata, batch_key, "batch_key")
    links = None if neighbors_key is None else stored_graph(adata, neighbors_key, cells.kept)
    scores = variability([cells], [np.arange(len(cells.genes))])
    columns = top_genes(scores, cells.genes, settings["n_top_genes"], cells.masked_genes(adata, mask_var))
    matrix = cells.unit_logged(columns).persist()
    rank = min(math.isqrt(len(columns)), matrix.shape[0]) if n_components is None else n_components
    check_rank(rank, matrix.shape, ("cells", "genes"))
    if links is None and settings["graph_weight"] > 0:
        links = gaussian_graph(neighbor_distances(matrix.device, matrix, settings["n_neighbors"]), mutual=False)
    graph = None if links is None else Graph(links, matrix.device)
    solver = LeastSquares(matrix, True, graph=graph, graph_weight=settings["graph_weight"], **_LOSSES.get(flavor, {}))
    with progress_bar("Embedding") as progress:
        start = make_start(matrix, rank, "nndsvda", np.random.default_rng(rng))
        result = solver.run(start).advance(Stop(settings["max_iter"], settings["tol"], progress)).result()

    empty = cells.empty_in(columns)
    adata = destination(adata, copy)
    write_fit(
        adata,
        key_added,
        "gpnmf",
        factors=[f"factor_{number + 1}" for number in range(rank)],
        scores=cells.by_obs(result.scores) * ~empty[:, None],
        loadings=cells.by_var(columns, result.loadings),
        used=cells.by_var(columns, np.ones(len(columns), bool)),
        empty=empty,
        record={
            **history(result),
            "params": {"flavor": flavor, "n_components": rank, **settings, **source.params},
            "model": {"genes": cells.genes[columns].to_numpy(), "loadings": result.loadings},
        },
    )
    return adata if copy else None
