"""Scores each cell's neighbourhood against lists of markers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry._expression import Floats
    from cellfactor.geometry._neighborhoods import Neighborhoods

# A sample's mean profile is partly its platform and partly its types. Removing all of it would leave a sample of one
# type with nothing but noise, so this share stays.
_KEPT_MEAN = 0.3
_OTHER_GENES = 20  # genes' worth


def marker_scores(cells: Neighborhoods, markers: Floats) -> tuple[NDArray[np.intp], Floats]:
    """Return the types that have markers, and cells by those types: cosines, over that of a typical best match."""
    types = np.flatnonzero((markers > 0).any(axis=0))
    marked = markers[:, types].any(axis=1)
    weights = markers[:, types] / np.abs(markers[:, types]).max(axis=0)
    weights /= np.sqrt(np.maximum((weights > 0).sum(axis=1, keepdims=True), 1), dtype=np.float32)
    # The constant holds back a type with one or two markers, which any stray gene could satisfy.
    lengths = np.sqrt((weights.clip(0) ** 2).sum(axis=0) + 2)
    if len(types) > 2:
        weights = weights - weights[marked].mean(axis=0)
    cosines = _cosines(cells, marked / cells.spreads**0.75, (1 - _KEPT_MEAN) * cells.means, weights / lengths)
    # Most of a sample may be of types that nothing names, so "typical" is at least a third of the best.
    best = cosines.max(axis=1)
    return types, cosines / max(float(np.median(best)), float(cells.smooth(best, 3).max()) / 3, 1e-6)


def _cosines(cells: Neighborhoods, scales: Floats, centre: Floats, signatures: Floats) -> Floats:
    """Compare each neighbourhood's `(logged - centre) * scales` with the signatures."""
    stretch = (cells.spreads * scales)[:, None]
    amplitudes = cells.smooth(cells.dot(signatures * stretch) - (centre * scales) @ signatures)
    # The length comes from the principal components, which spares a dense cells-by-genes array and its noise.
    axes, offset, points = cells.axes * stretch, (cells.means - centre) * scales, cells.smooth(cells.components)
    squares = ((points @ (axes.T @ axes) + 2 * offset @ axes) * points).sum(axis=1) + offset @ offset
    # A little of the other genes too: over a handful of markers alone, any faint level would look like a match.
    squares = np.maximum(squares, 0) + _OTHER_GENES * (points**2).sum(axis=1) / len(scales)
    return amplitudes / np.sqrt(squares + 1e-12)[:, None]
