from __future__ import annotations

import re
from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.patches import Rectangle

from cellfactor._docs import shared_arguments
from cellfactor._names import UNKNOWN, type_key
from cellfactor.input import TypeNames
from cellfactor.pl._colors import fit_colors
from cellfactor.pl._columns import obs_column
from cellfactor.pl._heatmap import draw_heatmap, mark_types
from cellfactor.results import read_fit

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure


@shared_arguments
def confusion(
    adata: AnnData,
    labels_key: str,
    *,
    key: str = "anmf",
    cmap: str | Colormap = "Blues",
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Figure | Axes | list[Axes] | None:
    """Show how the cells of each known type were called.

    Each row is a known type, with its number of cells, and sums to one. Unlabelled cells are left out. The two sets of
    names need not agree: the framed diagonal holds only calls of the known type's own name (with or without "cells"),
    and other calls follow beyond a line. Cells whose labels were given to the fit keep them, so they show as right.

    Parameters
    ----------
    adata
        An object fitted by :func:`~cellfactor.tl.annotate_anmf`, or by :func:`~cellfactor.tl.snmf_deconvolve`, whose
        call is each spot's dominant type.
    labels_key
        The column of ``obs`` with the known types or regions.
    key
        The stem under which the fit is stored.
    cmap
        The colour map.
    {shared}

    Returns
    -------
    The figure if `return_fig`, otherwise the axes unless they were shown. Sets ``uns[f"{key}_colors"]``.

    Examples
    --------
    >>> cf.tl.annotate_anmf(cells, markers)
    >>> cf.pl.confusion(cells, "cell_type")
    """
    fit = read_fit(adata, key)
    if fit.tool == "gpnmf":
        raise ValueError(f"The fit {key!r} is an embedding, which calls no types. Use `cf.pl.rs_plot` for it.")
    calls = obs_column(adata, key, "Run the tool again to restore it.").astype(object).fillna(UNKNOWN).map(str)
    types = TypeNames()
    truth = types.add_labels(obs_column(adata, labels_key, "Pass one of them as `labels_key`."))
    known = truth >= 0
    if not known.any():
        raise ValueError(f"`obs[{labels_key!r}]` labels no cell. Pass another `labels_key`.")
    cmap = plt.get_cmap(cmap)

    counts = pd.crosstab(truth[known], calls.to_numpy()[known])
    # "Alpha cells" is the known type "alpha", unless one is spelled just like it.
    rows = {spell(types.names[row]): row for spell in (_bare, type_key) for row in counts.index}
    found = {call: rows.get(type_key(call), rows.get(_bare(call))) for call in counts if call != UNKNOWN}
    namesakes = {call: row for call, row in found.items() if row is not None}

    def place(call: str) -> tuple[bool, bool, int, int]:
        row = namesakes.get(call)
        return call == UNKNOWN, row is None, counts[call].idxmax() if row is None else row, -counts[call].max()

    # Every known type has the column of its name, if an empty one, so that no other call can lie on the diagonal.
    namesakes |= {types.names[row]: row for row in counts.index if row not in namesakes.values()}
    counts = counts.reindex(columns=list(dict.fromkeys([*namesakes, *counts])), fill_value=0)
    counts = counts[sorted(counts.columns, key=place)]
    sizes = counts.sum(axis=1)
    table = counts.div(sizes, axis=0).rename(index=lambda row: f"{types.names[row]} ({sizes[row]:,})")
    canvas = draw_heatmap(ax, table, cmap, xlabel="Called", ylabel="Known (number)", meaning="Share of the known type")
    (panel,) = canvas.axes
    for call, row in namesakes.items():
        corner = (list(counts).index(call) - 0.5, list(counts.index).index(row) - 0.5)
        panel.add_patch(Rectangle(corner, 1, 1, fill=False, linewidth=1.5, clip_on=False))
    if len(namesakes) < counts.shape[1]:
        panel.axvline(len(namesakes) - 0.5, color="black", linewidth=0.8)
    colors = fit_colors(adata, fit)
    mark_types(canvas, "x", [colors.get(name, "none") for name in table.columns])
    return canvas.finish(show, return_fig)


def _bare(name: str) -> str:
    return type_key(re.sub(r"\bcells?\b", "", name, flags=re.IGNORECASE))
