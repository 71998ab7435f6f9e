from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import MaxNLocator

from cellfactor._docs import shared_arguments
from cellfactor._lazy import in_memory
from cellfactor.pl._canvas import Canvas, label_axes, set_title

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_CURVE = ("ranks", "log_likelihood", "standard_error")


@shared_arguments
def rank_curve(
    adata: AnnData,
    *,
    key: str = "rank",
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Figure | Axes | list[Axes] | None:
    """Plot the held-out likelihood of each number of factors, and mark the one chosen.

    Likelihoods are for one cell or spot, less the highest. The band is one standard error of that difference.

    Parameters
    ----------
    adata
        An object that :func:`~cellfactor.tl.select_rank` has run on.
    key
        The entry of ``uns`` with the curve.
    {shared}

    Returns
    -------
    The figure if `return_fig`, otherwise the axes unless they were shown.

    Examples
    --------
    >>> cf.tl.select_rank(cells, range(4, 20, 2))
    >>> cf.pl.rank_curve(cells)
    """
    record = in_memory(adata.uns.get(key))
    if not isinstance(record, Mapping) or not {"best", *_CURVE} <= set(record):
        raise KeyError(f"No rank curve is stored under uns[{key!r}]. Run cf.tl.select_rank first, or pass its `key`.")
    ranks, likelihoods, errors = (np.atleast_1d(record[name]) for name in _CURVE)
    gaps = likelihoods - likelihoods.max()

    canvas = Canvas(ax, panel_size=(4.2, 3))
    (panel,) = canvas.axes
    (curve,) = panel.plot(ranks, gaps, marker="o", markersize=3)
    panel.fill_between(ranks, gaps - errors, gaps + errors, color=curve.get_color(), alpha=0.2, linewidth=0)
    panel.axvline(record["best"], color="black", linestyle="--", linewidth=0.8)
    panel.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    label_axes(panel, "Factors", "Held-out log-likelihood (relative)")
    set_title(panel, f"Best rank: {record['best']}")
    return canvas.finish(show, return_fig)
