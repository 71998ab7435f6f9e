from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cellfactor._docs import shared_arguments
from cellfactor._names import UNKNOWN
from cellfactor.get._top_genes import top_genes as list_top_genes
from cellfactor.pl._canvas import Canvas, label_axes, set_title
from cellfactor.pl._colors import fit_colors
from cellfactor.pl._columns import choose_factors
from cellfactor.results import read_fit

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@shared_arguments
def top_genes(
    adata: AnnData,
    *,
    key: str | None = None,
    n_genes: int = 8,
    factors: str | Sequence[str] | None = None,
    ncols: int | None = None,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Figure | Axes | list[Axes] | None:
    """Show each factor's most specific genes, in a panel of its own.

    Genes run from the top in the order of :func:`cellfactor.get.top_genes`. A bar is the score that ranks
    them. An embedding's titles say whether a factor is an identity or an activity, and after `n_starts` its stability.

    Parameters
    ----------
    adata
        An object fitted by any tool.
    key
        The stem under which the fit is stored. It can be left out where there is only one.
    n_genes
        Genes for each factor.
    factors
        The factors or types to draw. By default all, but for the types that the fit found absent. For an annotation,
        `"Unknown"` stands for each of the unknown populations.
    ncols
        Panels in a row.
    {shared}

    Returns
    -------
    The figure if `return_fig`, otherwise the axes (a list if there are several) unless they were shown. Sets
    ``uns[f"{key}_colors"]`` if the fit labels cells or spots.

    Examples
    --------
    >>> cf.tl.gpnmf(cells)
    >>> cf.pl.top_genes(cells, key="gpnmf", n_genes=5)
    >>> cf.pl.top_genes(cells, key="gpnmf", factors=["factor_1", "factor_4"])
    """
    fit = read_fit(adata, key)
    described = fit.with_unknown_populations()
    if factors is not None and (numbered := described.factors[len(fit.factors) :]):
        factors = [name for asked in np.atleast_1d(factors) for name in (numbered if asked == UNKNOWN else [asked])]
    chosen = choose_factors(described, factors, "factors")
    table = list_top_genes(adata, fit.key, n_genes=n_genes)
    tables = {name: table[table["factor"] == name] for name in chosen}
    n_rows = max(1, *map(len, tables.values()))
    longest = max((len(gene) for rows in tables.values() for gene in rows["gene"]), default=0)

    canvas = Canvas(ax, len(chosen), ncols=ncols, panel_size=(1.8 + 0.065 * longest, 0.9 + 0.16 * n_rows))
    # An embedding's factors are no types, so colours would mean nothing.
    colors = {} if fit.tool == "gpnmf" else fit_colors(adata, fit)
    notes = dict(zip(fit.factors, fit.record.get("kinds", ()), strict=False))
    for name, stability in zip(fit.factors, fit.record.get("stability", ()), strict=False):
        notes[name] += f", stability {stability:.2g}"
    for panel, (name, rows) in zip(canvas.axes, tables.items(), strict=True):
        places = np.arange(len(rows))
        panel.barh(places, rows["score"], color=colors.get(name, colors.get(UNKNOWN, "C0")), height=0.75)
        panel.set_yticks(places, rows["gene"], style="italic", parse_math=False)
        panel.set(xlim=(0, 1), xticks=[0, 0.5, 1], ylim=(n_rows - 0.4, -0.6))
        panel.tick_params(axis="y", length=0)
        label_axes(panel, "Score", "")
        set_title(panel, name, width=22, note=notes.get(name, ""))
    return canvas.finish(show, return_fig)
