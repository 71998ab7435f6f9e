from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from cellfactor._docs import shared_arguments
from cellfactor.input import is_no_label
from cellfactor.metrics._clustering import match_clusters
from cellfactor.metrics._reconstruction import rs_scores
from cellfactor.pl._canvas import Canvas, label_axes, set_title
from cellfactor.pl._colors import type_colors
from cellfactor.pl._columns import obs_groups
from cellfactor.results import read_fit

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@shared_arguments
def rs_plot(
    adata: AnnData,
    *,
    key: str = "gpnmf",
    labels_key: str | None = None,
    split: bool = True,
    n_clusters: int | None = None,
    size: float | None = None,
    ncols: int | None = None,
    rng: int | np.random.Generator | None = 0,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Figure | Axes | list[Axes] | None:
    """Plot each cell's residue (R) against its similarity (S), coloured by k-means cluster of the embedding.

    R is a cell's distance to its own reconstruction, and S its distance to the nearest reconstructed cell; see
    :func:`~cellfactor.metrics.rs_scores`. Cells with no counts are left out.

    Parameters
    ----------
    adata
        An object fitted by :func:`~cellfactor.tl.gpnmf`.
    key
        The stem under which the fit is stored.
    labels_key
        A column of ``obs`` with known types. Each cluster then takes the name and colour of the type that
        :func:`~cellfactor.metrics.match_clusters` pairs it with.
    split
        With `labels_key`, whether each known type gets a panel, in which misplaced cells stand out by their colour.
        Unlabelled cells appear only if not.
    n_clusters
        The number of clusters. By default one for each known type, or else for each factor up to ten.
    size
        The area of a dot in points squared. By default smaller as cells get more.
    ncols
        Panels in a row.
    rng
        The seed or generator for k-means.
    {shared}

    Returns
    -------
    The figure if `return_fig`, otherwise the axes (a list if there are several) unless they were shown. Sets
    ``uns[f"{labels_key}_colors"]`` if that column is categorical.

    Examples
    --------
    >>> cf.tl.gpnmf(cells)
    >>> cf.pl.rs_plot(cells)
    >>> cf.pl.rs_plot(cells, labels_key="cell_type")
    """
    fit = read_fit(adata, key, "gpnmf")
    filled = ~fit.empty
    n_cells = int(filled.sum())
    types: list[str] = []
    if labels_key is not None:
        truth = obs_groups(adata, labels_key, "Pass one of them as `labels_key`.")[filled].remove_unused_categories()
        types = [name for name in truth.categories if not is_no_label(name)]
        if not types:
            raise ValueError(f"`obs[{labels_key!r}]` labels no cell. Pass another `labels_key`, or leave it out.")
    if n_clusters is None:
        n_clusters = len(types) or min(len(fit.factors), 10, n_cells)
    if not 1 <= n_clusters <= n_cells:
        raise ValueError(f"Cannot make {n_clusters} clusters of {n_cells} cells. Pass `n_clusters` from 1 to that.")

    points = rs_scores(adata, key)[["R", "S"]].to_numpy()[filled]
    seed = int(np.random.default_rng(rng).integers(2**31))
    clusters = KMeans(n_clusters, n_init=10, random_state=seed).fit_predict(fit.scores[filled])
    matched = match_clusters(truth, clusters) if types else {}
    spare = "Unmatched {}" if types else "{}"
    names = [str(matched.get(cluster, spare.format(cluster))) for cluster in range(n_clusters)]
    panels = {name: np.asarray(truth == name) for name in types} if types and split else {"": np.ones(n_cells, bool)}

    canvas = Canvas(ax, len(panels), ncols=ncols, panel_size=(4.2, 3.8) if len(panels) == 1 else (2.4, 2.3))
    order = list(dict.fromkeys([*types, *names]))
    colors = type_colors(adata, labels_key, order)
    cell_colors = pd.Index(names).map(colors).to_numpy()[clusters]
    if size is None:
        size = float(np.clip(20_000 / n_cells, 1, 14))
    for panel, (title, cells) in zip(canvas.axes, panels.items(), strict=True):
        r, s = points[cells].T
        panel.scatter(r, s, c=list(cell_colors[cells]), s=size, linewidths=0, rasterized=n_cells > 5000)
        panel.update_datalim([points.min(axis=0), points.max(axis=0)])  # the same scale in every panel
        set_title(panel, title)
        label_axes(panel, "R score", "S score")
    canvas.legend({name: colors[name] for name in order if name in names}, "Matched cluster" if types else "Cluster")
    return canvas.finish(show, return_fig)
