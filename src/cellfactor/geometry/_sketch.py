"""Picks the cells that loadings are learned on, where there are too many to use all."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry._pca import pca
from cellfactor.geometry._points import farthest_points, unit_rows
from cellfactor.geometry._selection import excess_variation, top_genes

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry._expression import Expression

SKETCH_SIZE = 5000
_POOL = 8  # sketches' worth of cells to choose from: a type of 0.1% has 40 among them
_REGIONS = 60
_CELLS_A_LABEL = 20  # enough to place a type; many more would skew the sample towards whatever was labelled
_GENES = 2000


def random_rows(n_rows: int, size: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Pick `size` rows at random, or all if they are no more."""
    if n_rows <= size:
        return np.ones(n_rows, bool)
    chosen = np.zeros(n_rows, bool)
    chosen[rng.choice(n_rows, size, replace=False)] = True
    return chosen


def fair_rows(groups: NDArray[np.intp], size: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Pick up to `size` rows of each group at random."""
    order = rng.permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    chosen = np.zeros(len(groups), bool)
    chosen[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order]) < size
    return chosen


def draw_sketch(
    cells: Expression, rng: np.random.Generator, labels: NDArray[np.intp] | None = None, *, scale: int = 1
) -> NDArray[np.bool_]:
    """Pick about `scale * SKETCH_SIZE` cells: some at random, some of every region and some of every label."""
    n_cells, size = cells.counts.shape[0], scale * SKETCH_SIZE
    if n_cells <= size:
        return np.ones(n_cells, bool)
    in_pool = random_rows(n_cells, _POOL * SKETCH_SIZE, rng)
    pool = cells.take_rows(in_pool).persisted()
    columns = top_genes(excess_variation(pool.counts), pool.genes, _GENES)
    directions = unit_rows(pca(pool.logged(columns), rng).components)
    # Regions are spread by distance and not by density, so a rare type gets one of its own.
    regions = (directions @ directions[farthest_points(directions, _REGIONS)].T).argmax(axis=1)
    chosen = np.zeros(n_cells, bool)
    chosen[in_pool] = fair_rows(regions, size // (3 * _REGIONS) + 1, rng)
    chosen[in_pool] |= random_rows(len(regions), size * 3 // 4, rng)
    if labels is not None and labels.max() >= 0:
        chosen |= fair_rows(labels, _CELLS_A_LABEL, rng) & (labels >= 0)
    return chosen
