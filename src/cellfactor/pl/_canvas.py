"""The figure that a plot draws on, with scanpy's `ax`, `show` and `return_fig`."""

from __future__ import annotations

from math import ceil, sqrt
from textwrap import fill
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
import scanpy as sc
from matplotlib.lines import Line2D

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import Figure

_LEGEND_ROWS = 20


class Canvas:
    """Panels on the caller's axes, or on a new figure.

    Check a plot's arguments before making one, so that an error leaves no figure open.
    """

    def __init__(
        self,
        ax: Axes | Sequence[Axes] | None,
        n_panels: int = 1,
        *,
        ncols: int | None = None,
        panel_size: tuple[float, float],
        projection: str | None = None,
    ) -> None:
        self.is_ours = ax is None
        self.axes: list[Axes]
        if ncols is not None and ncols < 1:
            raise ValueError(f"`ncols` is {ncols}. Pass 1 or more.")
        if ax is None:
            ncols = min(n_panels, ncols or max(4, ceil(sqrt(n_panels))))
            nrows = ceil(n_panels / ncols)
            figure = plt.figure(figsize=(ncols * panel_size[0], nrows * panel_size[1]), layout="constrained")
            grid = figure.add_gridspec(nrows, ncols)
            self.axes = [figure.add_subplot(grid[i], projection=projection) for i in range(n_panels)]
        else:
            self.axes = list(np.asarray(ax, dtype=object).ravel())
            if len(self.axes) != n_panels:
                raise ValueError(
                    f"This plot has {n_panels} panel(s), but `ax` holds {len(self.axes)}. "
                    "Pass one axes for each panel, or leave `ax` out."
                )
            if projection and any(panel.name != projection for panel in self.axes):
                raise ValueError(f"This plot needs axes made with `projection={projection!r}`. Or leave `ax` out.")
        # The second step leads from a subfigure to the whole one.
        self.figure: Figure = self.axes[0].figure.figure
        for panel in self.axes:
            panel.grid(False)  # scanpy's style turns it on

    def legend(self, colors: Mapping[str, str], title: str | None = None) -> None:
        """Name the colours, to the right of all panels."""
        handles = [Line2D([], [], marker="o", linestyle="", color=color) for color in colors.values()]
        style: dict[str, Any] = {
            "title": title,
            "ncols": ceil(len(colors) / _LEGEND_ROWS),
            "frameon": False,
            "fontsize": 8,
            "title_fontsize": 9,
            "handlelength": 1,
            "handletextpad": 0.5,
            "columnspacing": 0.8,
        }
        # Names go in afterwards: older matplotlib drops those that start with an underscore.
        blanks = [""] * len(handles)
        if self.is_ours:
            legend = self.figure.legend(handles, blanks, loc="outside right center", **style)
        else:
            legend = self.axes[-1].legend(handles, blanks, loc="center left", bbox_to_anchor=(1, 0.5), **style)
        for text, name in zip(legend.get_texts(), colors, strict=True):
            text.set(text=name, parse_math=False)
        if self.is_ours:
            # Long names widen the figure instead of squeezing the panels.
            needed = np.divide(legend.get_window_extent().size, self.figure.dpi)
            width, height = self.figure.get_size_inches()
            self.figure.set_size_inches(width + needed[0], max(height, needed[1] + 0.2))

    def colorbar(self, panel: Axes, scale: ScalarMappable, label: str = "") -> None:
        """Put a slim colour bar beside a panel."""
        width, height = np.divide(panel.get_window_extent().size, self.figure.dpi)
        length = min(0.8, 2 / height)
        left = 1 + 0.1 / width
        bar = self.figure.colorbar(scale, cax=panel.inset_axes((left, (1 - length) / 2, 0.1 / width, length)))
        bar.set_label(label, fontsize=9)
        bar.ax.tick_params(labelsize=8)
        bar.ax.grid(False)

    def finish(self, show: bool | None, return_fig: bool) -> Figure | Axes | list[Axes] | None:
        """Show the figure, or hand it or its axes to the caller."""
        if show is None:
            # Showing the caller's figure unasked would end it before their other panels are drawn.
            show = sc.settings.autoshow and self.is_ours and not return_fig
        if show:
            plt.show()
        if return_fig:
            return self.figure
        if not show:
            return self.axes[0] if len(self.axes) == 1 else self.axes
        # In interactive mode `show` returns while the window is still in use.
        if self.is_ours and not plt.isinteractive():
            plt.close(self.figure)
        return None


def set_title(panel: Axes, text: str, width: int = 28, note: str = "") -> None:
    """Title a panel with a user's text, which may be long or hold dollar signs."""
    panel.set_title(f"{fill(text, width)}\n{note}".rstrip("\n"), fontsize=10, parse_math=False)


def label_axes(panel: Axes, x: str, y: str) -> None:
    """Name the axes of a chart, and leave it open at the top and right."""
    panel.set_xlabel(x, fontsize=9)
    panel.set_ylabel(y, fontsize=9)
    panel.tick_params(which="both", labelsize=8)
    panel.yaxis.get_offset_text().set_fontsize(8)
    panel.spines[["top", "right"]].set_visible(False)
