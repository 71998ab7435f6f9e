from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from cellfactor._docs import shared_arguments
from cellfactor.get._top_genes import rank_genes
from cellfactor.metrics._markers import marker_shares
from cellfactor.pl._colors import fit_colors
from cellfactor.pl._columns import choose_factors
from cellfactor.pl._heatmap import draw_heatmap, mark_types
from cellfactor.results import read_fit

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure

    from cellfactor.results import Fit


@shared_arguments
def factor_marker_heatmap(
    adata: AnnData,
    *,
    key: str = "anmf",
    view: Literal["shares", "loadings"] | None = None,
    factors: str | Sequence[str] | None = None,
    n_genes: int | None = None,
    cmap: str | Colormap = "Blues",
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Figure | Axes | list[Axes] | None:
    """Show which factors carry each type's markers, or each factor's top genes.

    Parameters
    ----------
    adata
        An object fitted by any tool.
    key
        The stem under which the fit is stored.
    view
        ``"shares"`` draws :func:`~cellfactor.metrics.marker_shares`: a strong diagonal means that each factor is the
        type it is named for. ``"loadings"`` draws genes by factors, each gene divided by its largest loading. By
        default the first if the fit had markers, and otherwise the second.
    factors
        The factors or types to draw. By default all, but for the types that an annotation found absent.
    n_genes
        Genes for each factor in the loadings view: those with high loadings that other factors lack, taken from the
        factor's own markers where it has any. By default two to eight, fewer as factors get more.
    cmap
        The colour map.
    {shared}

    Returns
    -------
    The figure if `return_fig`, otherwise the axes unless they were shown. Sets ``uns[f"{key}_colors"]`` if the fit
    labels cells.

    Examples
    --------
    >>> cf.tl.annotate_anmf(cells, markers)
    >>> cf.pl.factor_marker_heatmap(cells)
    >>> cf.pl.factor_marker_heatmap(cells, view="loadings", n_genes=3)
    """
    fit = read_fit(adata, key)
    markers = np.zeros(fit.loadings.shape, bool) if fit.markers is None else (fit.markers > 0) & fit.used[:, None]
    if view is None:
        view = "shares" if markers.any() else "loadings"
    chosen = choose_factors(fit, factors, "factors")
    if view == "shares":
        table = marker_shares(adata, key)
        table = table.loc[[name for name in chosen if name in table.index], chosen]
        if table.empty:
            raise ValueError(f"None of the types {chosen} has a marker. Pass `view='loadings'`.")
        xlabel, ylabel, meaning = "Factor", "Markers of", "Share of markers"
    elif view == "loadings":
        table = _top_loadings(fit, markers, chosen, n_genes)
        xlabel, ylabel, meaning = "Gene", "Factor", "Relative loading"
    else:
        raise ValueError(f"There is no view {view!r}. Pass `view='shares'` or `view='loadings'`.")
    cmap = plt.get_cmap(cmap)

    canvas = draw_heatmap(ax, table, cmap, xlabel=xlabel, ylabel=ylabel, meaning=meaning, genes=view == "loadings")
    if fit.tool != "gpnmf":  # whose factors are no types
        colors = fit_colors(adata, fit)
        mark_types(canvas, "y", [colors[name] for name in table.index])
    return canvas.finish(show, return_fig)


def _top_loadings(fit: Fit, markers: np.ndarray, factors: list[str], n_genes: int | None) -> pd.DataFrame:
    """Factors by their top genes, each gene once and scaled to a largest loading of one."""
    if n_genes is None:
        n_genes = int(np.clip(60 // len(factors), 2, 8))
    if n_genes < 1:
        raise ValueError(f"`n_genes` is {n_genes}. Pass 1 or more.")
    rankings = rank_genes(fit)[0]
    chosen: list[int] = []
    for place in map(fit.factors.index, factors):
        ranking = rankings[place]
        marked = markers[ranking, place]
        candidates = ranking[marked] if marked.any() else ranking
        chosen.extend(candidates[~np.isin(candidates, chosen)][:n_genes])
    if not chosen:
        raise ValueError(f"No gene has a loading in {factors}. Pass other `factors`.")
    top = fit.loadings[chosen].T.astype(np.float64)
    return pd.DataFrame(top / top.max(axis=0), index=fit.factors, columns=fit.genes[chosen].map(str)).loc[factors]
