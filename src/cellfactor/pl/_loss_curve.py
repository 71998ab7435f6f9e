from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.ticker import MaxNLocator

from cellfactor._docs import shared_arguments
from cellfactor.pl._canvas import Canvas, label_axes, set_title
from cellfactor.results import read_record

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@shared_arguments
def loss_curve(
    adata: AnnData,
    *,
    key: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Figure | Axes | list[Axes] | None:
    """Plot the loss after each iteration of a fit's last stage, and say whether it converged.

    Parameters
    ----------
    adata
        An object fitted by any tool.
    key
        The stem under which the fit is stored. It can be left out where there is only one.
    {shared}

    Returns
    -------
    The figure if `return_fig`, otherwise the axes unless they were shown.

    Examples
    --------
    >>> cf.tl.snmf_deconvolve(slide, 7)
    >>> cf.pl.loss_curve(slide)
    """
    key, record = read_record(adata.uns, key)
    losses = np.atleast_1d(record["loss_history"])

    canvas = Canvas(ax, panel_size=(4.2, 3))
    (panel,) = canvas.axes
    panel.plot(np.arange(len(losses)) + 1, losses, marker="o" if len(losses) <= 50 else "", markersize=3)
    # A random start's first losses would flatten all the others.
    if losses.max() > 10 * losses.min() > 0:
        panel.set_yscale("log")
    panel.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    label_axes(panel, "Iteration", "Loss")
    set_title(panel, f"{key}: {'converged' if record['converged'] else 'not converged'}")
    return canvas.finish(show, return_fig)
