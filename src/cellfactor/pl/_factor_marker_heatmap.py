from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.transforms import offset_copy

from cellfactor._results import read_fit
from cellfactor.get._top_genes import rank_genes
from cellfactor.metrics._markers import marker_shares
from cellfactor.pl._canvas import Canvas
from cellfactor.pl._colors import type_colors

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure

    from cellfactor._results import Fit

_ANNOTATED_FACTORS = 12  # beyond this many, cells are too small to hold a number


def factor_marker_heatmap(
    adata: AnnData,
    *,
    key: str = "anmf",
    view: Literal["shares", "loadings"] | None = None,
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
    n_genes
        Genes for each factor in the loadings view: those with high loadings that other factors lack, taken from the
        factor's own markers where it has any. By default two to eight, fewer as factors get more.
    cmap
        The colour map.
    ax
        Axes to draw on.
    show
        Whether to show the figure. By default scanpy's ``autoshow``, unless `ax` or `return_fig` is given.
    return_fig
        Whether to return the figure.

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
    if view == "shares":
        table = marker_shares(adata, key)
        xlabel, ylabel, meaning = "Factor", "Markers of", "Share of markers"
    elif view == "loadings":
        table = _top_loadings(fit, markers, n_genes)
        xlabel, ylabel, meaning = "Gene", "Factor", "Relative loading"
    else:
        raise ValueError(f"There is no view {view!r}. Pass `view='shares'` or `view='loadings'`.")
    cmap = plt.get_cmap(cmap)

    annotate = view == "shares" and len(fit.factors) <= _ANNOTATED_FACTORS
    cell_width, cell_height = (0.45, 0.45) if annotate else (0.17, 0.17 if len(table) > _ANNOTATED_FACTORS else 0.3)
    width = max(table.shape[1] * cell_width, 1.5) + 0.065 * max(map(len, table.index)) + 1.4
    height = max(table.shape[0] * cell_height, 1.5) + 0.065 * max(map(len, table.columns)) + 0.6
    canvas = Canvas(ax, panel_size=(width, height))
    (panel,) = canvas.axes

    values = table.to_numpy()
    image = panel.imshow(values, cmap=cmap, vmin=0, vmax=1, aspect="auto", interpolation="none", origin="upper")
    slant: Literal["italic", "normal"] = "italic" if view == "loadings" else "normal"
    panel.set_xticks(range(table.shape[1]), table.columns, rotation=90, fontsize=8, style=slant, parse_math=False)
    panel.set_yticks(range(table.shape[0]), table.index, fontsize=8, parse_math=False)
    panel.set_xlabel(xlabel, fontsize=9)
    panel.set_ylabel(ylabel, fontsize=9)
    panel.tick_params(length=0)
    if annotate:
        for row, column in np.argwhere(values >= 0.005):
            value = values[row, column]
            ink = "white" if np.mean(cmap(value)[:3]) < 0.55 else "black"
            panel.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=8, color=ink)
    if fit.tool != "gpnmf":  # whose factors are no types
        colors = type_colors(adata, key, fit.factors)
        panel.tick_params(axis="y", pad=14)
        panel.scatter(
            np.zeros(len(table)),
            np.arange(len(table)),
            c=[colors[name] for name in table.index],
            s=30,
            clip_on=False,
            transform=offset_copy(panel.get_yaxis_transform(), canvas.figure, x=-7, units="points"),
        )
    canvas.colorbar(panel, image, meaning)
    return canvas.finish(show, return_fig)


def _top_loadings(fit: Fit, markers: np.ndarray, n_genes: int | None) -> pd.DataFrame:
    """Factors by their top genes, each gene once and scaled to a largest loading of one."""
    if n_genes is None:
        n_genes = int(np.clip(60 // len(fit.factors), 2, 8))
    if n_genes < 1:
        raise ValueError(f"`n_genes` is {n_genes}. Pass 1 or more.")
    chosen: list[int] = []
    for ranking, marked in zip(rank_genes(fit)[0], markers.T, strict=True):
        candidates = ranking[marked[ranking]] if marked[ranking].any() else ranking
        chosen.extend(candidates[~np.isin(candidates, chosen)][:n_genes])
    top = fit.loadings[chosen].T.astype(np.float64)
    return pd.DataFrame(top / top.max(axis=0), index=fit.factors, columns=fit.genes[chosen].map(str))
