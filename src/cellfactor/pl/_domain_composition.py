from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cellfactor._docs import shared_arguments
from cellfactor._names import UNKNOWN
from cellfactor.pl._canvas import Canvas, label_axes
from cellfactor.pl._colors import fit_colors, type_colors
from cellfactor.pl._columns import marked_names, obs_groups
from cellfactor.pl._heatmap import mark_types
from cellfactor.results import read_fit

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_THINNEST = 0.005


@shared_arguments
def domain_composition(
    adata: AnnData,
    types_key: str | None = None,
    *,
    key: str = "domain",
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Figure | Axes | list[Axes] | None:
    """Show each domain's mix of cell types, as a bar.

    Parameters
    ----------
    adata
        An object fitted by :func:`~cellfactor.tl.spatial_domains`. Subset it to look at one section.
    types_key
        The key of a deconvolution, whose proportions are averaged, or a column of `obs` with each cell's type. By
        default what the domains were found from, or else `"snmf"` or `"anmf"`.
    key
        The stem under which the domains are stored.
    {shared}

    Returns
    -------
    The figure if `return_fig`, otherwise the axes unless they were shown.

    Examples
    --------
    >>> cf.tl.snmf_deconvolve(slide, 5)
    >>> cf.tl.spatial_domains(slide, 3)
    >>> cf.pl.domain_composition(slide)
    """
    fit = read_fit(adata, key, "domains")
    likely = (fit.params.get("use_rep", "").removesuffix("_proportions"), "snmf", "anmf")
    types_key = types_key or next((name for name in likely if name in adata.obs), "snmf")
    domains = obs_groups(adata, key, "Run `cf.tl.spatial_domains` again.")
    if f"{types_key}_proportions" in adata.obsm:
        mix = read_fit(adata, types_key, "snmf")
        shares = pd.DataFrame(mix.scores, columns=mix.factors)[~mix.empty]
        table, marked = shares.groupby(domains[~mix.empty], observed=True).mean(), marked_names(mix)
        colors = fit_colors(adata, mix)
    else:
        types = obs_groups(adata, types_key, "Deconvolve or annotate first, or pass a column of types as `types_key`.")
        table, marked = pd.crosstab(domains, types.to_numpy(na_value=UNKNOWN), normalize="index"), {}
        colors = type_colors(adata, types_key, list(types.categories))
    table = table.loc[:, table.max() > _THINNEST]
    sizes, own_colors = domains.value_counts(), fit_colors(adata, fit)

    canvas = Canvas(ax, panel_size=(5.5, 0.8 + 0.3 * len(table)))
    (panel,), places = canvas.axes, np.arange(len(table))
    for name, ends in table.cumsum(axis=1).items():
        panel.barh(places, table[name], left=ends - table[name], color=colors[name], height=0.8)
    panel.set_yticks(places, [f"{name} ({sizes[name]:,})" for name in table.index], parse_math=False)
    panel.set(xlim=(0, 1), ylim=(len(table) - 0.5, -0.5))
    label_axes(panel, "Mean share", "")
    panel.tick_params(axis="y", length=0)
    mark_types(canvas, "y", [own_colors[name] for name in table.index])
    canvas.legend({marked.get(name, name): colors[name] for name in table})
    return canvas.finish(show, return_fig)
