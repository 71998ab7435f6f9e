from __future__ import annotations

from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, linkage

from cellfactor._docs import shared_arguments
from cellfactor.pl._colors import GREY, fit_colors
from cellfactor.pl._columns import choose_factors, marked_names
from cellfactor.pl._heatmap import draw_heatmap, mark_types
from cellfactor.results import read_fit

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure


@shared_arguments
def colocalization(
    adata: AnnData,
    *,
    key: str = "snmf",
    types: Sequence[str] | None = None,
    cmap: str | Colormap = "RdBu_r",
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Figure | Axes | list[Axes] | None:
    """Show which types occur together: the correlation of their proportions over the spots.

    Proportions sum to one, so unrelated types correlate a little below zero, and abundant ones more so. A type whose
    map is mostly noise is marked as unreliable.

    Parameters
    ----------
    adata
        An object fitted by :func:`~cellfactor.tl.snmf_deconvolve`. Subset it to look at one section or region.
    key
        The stem under which the fit is stored.
    types
        The types to draw, in this order. By default those present, with like ones side by side.
    cmap
        The colour map, from -1 to 1.
    {shared}

    Returns
    -------
    The figure if `return_fig`, otherwise the axes unless they were shown.

    Examples
    --------
    >>> cf.tl.snmf_deconvolve(slide, 7)
    >>> cf.pl.colocalization(slide)
    """
    fit = read_fit(adata, key, "snmf")
    chosen = choose_factors(fit, types, "types")
    if len(chosen) < 2 or (~fit.empty).sum() < 3:
        raise ValueError("A correlation needs two types, and three spots with counts. Pass more of them.")
    table = pd.DataFrame(fit.scores[~fit.empty], columns=fit.factors)[chosen].corr().fillna(0)
    if types is None:
        order = leaves_list(linkage(1 - table.to_numpy()[np.triu_indices(len(table), 1)].clip(-1, 1), "average"))
        table = table.iloc[order, order]
    colors, marked, cmap = fit_colors(adata, fit), marked_names(fit), plt.get_cmap(cmap).with_extremes(bad=GREY)
    shown = table.mask(np.eye(len(table), dtype=bool)).rename(index=marked)
    canvas = draw_heatmap(ax, shown, cmap, xlabel="", ylabel="", meaning="Correlation", lowest=-1)
    mark_types(canvas, "x", [colors[name] for name in table])
    mark_types(canvas, "y", [colors[name] for name in table])
    return canvas.finish(show, return_fig)
