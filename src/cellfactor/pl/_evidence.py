from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cellfactor._docs import shared_arguments
from cellfactor.get._evidence import evidence as list_evidence
from cellfactor.pl._canvas import Canvas
from cellfactor.pl._colors import fit_colors
from cellfactor.results import read_fit

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_INKS = {"supporting": "#1b6b34", "missing": "#b2182b", "unexplained": "#54278f"}
_LETTER = 0.075  # inches


@shared_arguments
def evidence(
    adata: AnnData,
    groupby: str | None = None,
    *,
    key: str = "anmf",
    n_genes: int = 4,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Figure | Axes | list[Axes] | None:
    """Show why each cluster or population got its name: the table of :func:`cellfactor.get.evidence`, as a picture.

    A row's bar is the probability of its call from the left, and that of its runner-up, paler, from the right.

    Parameters
    ----------
    adata
        An object annotated by :func:`~cellfactor.tl.annotate_anmf` with the default flavor.
    groupby
        A column of ``obs`` with clusters. By default the populations: the calls, with the unknown ones numbered.
    key
        The stem under which the fit is stored.
    n_genes
        The most genes in a list.
    {shared}

    Returns
    -------
    The figure if `return_fig`, otherwise the axes unless they were shown. Sets ``uns[f"{key}_colors"]``.

    Examples
    --------
    >>> cf.tl.annotate_anmf(cells, markers)
    >>> cf.pl.evidence(cells)
    """
    table = list_evidence(adata, groupby, key=key, n_genes=n_genes)
    labels = [f"{group} ({size:,})" for group, size in table["n_cells"].items()]
    columns = {
        "call": [f"{row.call}  {row.probability:.2f}" for row in table.itertuples()],
        "runner-up": [f"{row.runner_up}  {row.runner_up_probability:.2f}" for row in table.itertuples()],
        **{kind: [", ".join(genes) for genes in table[kind]] for kind in _INKS},
    }
    # The bar is one inch long, and so is a unit of the axis.
    edges = np.cumsum([1.15, *(0.15 + _LETTER * max(map(len, [title, *texts])) for title, texts in columns.items())])
    canvas = Canvas(ax, panel_size=(edges[-1] + _LETTER * max(map(len, labels)) + 0.3, 0.8 + 0.25 * len(table)))
    (panel,), colors, places = canvas.axes, fit_colors(adata, read_fit(adata, key)), np.arange(len(table))
    for names, widths, alpha in [("call", "probability", 1), ("runner_up", "runner_up_probability", 0.45)]:
        left = 0 if names == "call" else 1 - table[widths]
        inks = [colors.get(name, "dimgrey") for name in table[names]]
        panel.barh(places, table[widths], left=left, color=inks, alpha=alpha, height=0.7)
    for edge, (title, texts) in zip(edges, columns.items(), strict=False):
        style = {"fontsize": 8, "va": "center", "color": _INKS.get(title, "black"), "parse_math": False}
        panel.text(edge, -1, title.capitalize(), fontdict=style, weight="bold")
        for place, text in enumerate(texts):
            panel.text(edge, place, text, fontdict=style, style="italic" if title in _INKS else "normal")
    for place in places[::2]:
        panel.axhspan(place - 0.5, place + 0.5, color="0.96", zorder=0)
    panel.set_yticks(places, labels, parse_math=False)
    panel.set(xlim=(0, edges[-1]), ylim=(len(table) - 0.5, -1.5), xticks=[0, 0.5, 1])
    panel.set_xlabel("Probability", fontsize=9, loc="left")
    panel.tick_params(labelsize=8, left=False)
    panel.spines[:].set_visible(False)
    return canvas.finish(show, return_fig)
