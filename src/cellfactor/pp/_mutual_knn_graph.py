from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from cellfactor._docs import shared_arguments
from cellfactor._lazy import in_memory
from cellfactor.geometry import gaussian_graph, neighbor_distances
from cellfactor.input import check_objects, lookup
from cellfactor.kernels import as_matrix, on_device, pick_device, single_threaded_blas, summarize
from cellfactor.results import check_target, destination, graph_slots, storable

if TYPE_CHECKING:
    from anndata import AnnData


@shared_arguments
@single_threaded_blas()
def mutual_knn_graph(
    adata: AnnData,
    *,
    n_neighbors: int = 15,
    use_rep: str | None = None,
    mutual: bool = True,
    key_added: str = "mutual_knn",
    copy: bool = False,
    device: Literal["cpu", "cuda"] | None = None,
) -> AnnData | None:
    """Link each cell to its nearest neighbours, with the weight `exp(-d² / 2σ²)`, `σ` being the median distance.

    Beyond 6,000 cells the search is approximate on a CPU. Beyond 25,000, `X` is first reduced to its main axes.

    Parameters
    ----------
    adata
        Cells by genes.
    n_neighbors
        The neighbours of each cell, itself not counted (the paper's K).
    use_rep
        The entry of `obsm` to measure distances in, or `"X"`. By default `"X_pca"` if it is there, else `"X"`.
    mutual
        Whether a link needs each cell to be among the other's neighbours. Otherwise either is enough.
    {shared}

    Returns
    -------
    A copy if `copy` is set, else `None`. It writes:

    `obsp["mutual_knn_connectivities"]`
        The symmetric weights.
    `obsp["mutual_knn_distances"]`
        Each cell's distances to its neighbours.
    `uns["mutual_knn"]`
        What scanpy and the tools need to take `neighbors_key="mutual_knn"`.

    Examples
    --------
    >>> cf.pp.mutual_knn_graph(adata, n_neighbors=30, use_rep="X_pca")  # doctest: +SKIP
    >>> sc.tl.leiden(adata, neighbors_key="mutual_knn")  # doctest: +SKIP
    """
    check_objects(adata)
    check_target(adata, key_added, "graph", copy)
    use_rep = use_rep or ("X_pca" if "X_pca" in adata.obsm else "X")
    array = adata.X if use_rep == "X" else in_memory(lookup(adata.obsm, use_rep, "use_rep", "adata.obsm"))
    place = pick_device(device, array)
    if use_rep == "X" or hasattr(array, "tocsr"):
        points = as_matrix(array, place).persist()
        finite = bool(np.isfinite(summarize(points)[:2]).all())
    else:
        points = place.floats(on_device(array, place))
        finite = bool(place.xp.isfinite(points).all())
    if not finite:
        raise ValueError(f"use_rep={use_rep!r} holds NaN or infinite values. Replace them, or drop those cells.")
    distances = neighbor_distances(place, points, n_neighbors)
    connectivities = gaussian_graph(distances, mutual=mutual)

    adata = destination(adata, copy)
    keys = graph_slots(key_added)
    adata.obsp[keys["connectivities_key"]], adata.obsp[keys["distances_key"]] = connectivities, distances
    params = {"n_neighbors": int(distances.indptr[1]), "use_rep": use_rep, "mutual": mutual, "metric": "euclidean"}
    # scanpy's UMAP reads `method`, and takes any symmetric weights in (0, 1] as they are.
    adata.uns[key_added] = {**keys, "params": storable({**params, "method": "umap"})}
    return adata if copy else None
