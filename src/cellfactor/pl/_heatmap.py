"""A table of shares as a picture, sized so that every name can be read."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from matplotlib.transforms import offset_copy

from cellfactor.pl._canvas import Canvas

if TYPE_CHECKING:
    from collections.abc import Sequence

    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap

_MOST_NUMBERED = 16  # beyond this many rows or columns, cells are too small to hold a number


def draw_heatmap(
    ax: Axes | None,
    table: pd.DataFrame,
    cmap: Colormap,
    *,
    xlabel: str,
    ylabel: str,
    meaning: str,
    genes: bool = False,
    lowest: float = 0,
) -> Canvas:
    """Draw values up to 1. With `genes` as its columns, they are named in italics and hold no numbers."""
    numbered = not genes and max(table.shape) <= _MOST_NUMBERED
    cell_width, cell_height = (0.4, 0.4) if numbered else (0.17, 0.17 if len(table) > _MOST_NUMBERED else 0.3)
    width = max(table.shape[1] * cell_width, 1.5) + 0.065 * max(map(len, table.index)) + 1.4
    height = max(table.shape[0] * cell_height, 1.5) + 0.065 * max(map(len, table.columns)) + 0.6
    canvas = Canvas(ax, panel_size=(width, height))
    (panel,) = canvas.axes

    values = table.to_numpy()
    image = panel.imshow(values, cmap=cmap, vmin=lowest, vmax=1, aspect="auto", interpolation="none", origin="upper")
    slant: Literal["italic", "normal"] = "italic" if genes else "normal"
    panel.set_xticks(range(table.shape[1]), table.columns, rotation=90, fontsize=8, style=slant, parse_math=False)
    panel.set_yticks(range(table.shape[0]), table.index, fontsize=8, parse_math=False)
    panel.set_xlabel(xlabel, fontsize=9)
    panel.set_ylabel(ylabel, fontsize=9)
    panel.tick_params(length=0)
    if numbered:
        for row, column in np.argwhere(np.abs(values) >= 0.005):
            value = values[row, column]
            ink = "white" if np.mean(cmap(image.norm(value))[:3]) < 0.55 else "black"
            panel.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=8, color=ink)
    canvas.colorbar(panel, image, meaning)
    return canvas


def mark_types(canvas: Canvas, axis: Literal["x", "y"], colors: Sequence[str]) -> None:
    """Put each type's colour between a heatmap and its name."""
    (panel,) = canvas.axes
    places, edge = np.arange(len(colors), dtype=float), np.zeros(len(colors))
    if axis == "x":
        x, y, transform = places, edge, offset_copy(panel.get_xaxis_transform(), canvas.figure, y=-7, units="points")
    else:
        x, y, transform = edge, places, offset_copy(panel.get_yaxis_transform(), canvas.figure, x=-7, units="points")
    panel.tick_params(axis=axis, pad=14)
    panel.scatter(x, y, c=list(colors), s=30, clip_on=False, transform=transform)
