"""Cells as the default annotation sees them: the same whether they came as counts, CPM or logged values."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import gene_moments, log_of_counts
from cellfactor.kernels import TINY
from cellfactor.solvers import truncated_svd

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Expression, Floats
    from cellfactor.kernels import Array, Block, Matrix

COUNTS_A_GENE = 2.5  # for each gene detected, as in droplets. Reads beyond that are mostly copies
COMPONENTS = 58  # with the spare vectors of the SVD, a width that the kernels are fast at
SPREAD_FLOOR = 3.0  # in mean variances: without it, a gene seen in two cells weighs as much as a marker


def detected_genes(cells: Expression) -> Array:
    """Count each cell's genes, which measures its depth on any scale."""
    return cells.counts.map_values(np.sign).row_sums()


def effective_counts(cells: Expression) -> Expression:
    """Gather a sample of cells, each rescaled to the counts that its detected genes are worth."""
    cells = cells.persisted()
    totals = np.float32(COUNTS_A_GENE) * detected_genes(cells)
    return replace(cells, counts=cells.counts.scale_rows(totals / cells.totals).persist(), totals=totals)


def unit_logs(counts: Matrix, depth: float) -> Matrix:
    """Scale each row to `depth`, take `log1p`, and scale it to unit length."""
    return counts.map(partial(_unit_logs, np.float32(depth)))


def _unit_logs(depth: np.float32, block: Block) -> Block:
    device, xp = block.device, block.device.xp
    logs = block.with_values(log_of_counts(device.rescale(block, depth / (block.row_sums() + np.float32(1e-6)))))
    return logs.with_values(device.rescale(logs, 1 / xp.sqrt(logs.with_values(logs.data**2).row_sums() + TINY)))


@dataclass(frozen=True)
class Embedded:
    """Principal components of `unit_logs`, in units of their noise: `points = unit_logs @ axes - centre`."""

    depth: float
    axes: Floats
    centre: Floats
    points: Floats

    @classmethod
    def of(cls, counts: Matrix, rng: np.random.Generator) -> Embedded:
        """Embed effective counts."""
        device, (n_cells, n_genes) = counts.device, counts.shape
        counts = counts.persist()
        depth = max(float(np.median(device.to_host(counts.row_sums()))), 1.0)
        logs = unit_logs(counts, depth).persist()
        means, squares = gene_moments(logs)
        variances = np.maximum(squares - means**2, 0)
        scales = (1 / np.sqrt(variances + SPREAD_FLOOR * variances.mean() + 1e-9)).astype(np.float32)
        rank = max(1, min(COMPONENTS, max(n_cells // 5, 8), n_cells - 1, n_genes))
        ones = device.xp.ones((n_cells, 1), np.float32)
        points, axes = map(device.to_host, truncated_svd(logs.scale_columns(scales).persist(), rank, rng, groups=ones))
        noise = np.float32(max(points[:, -1].std(), 1e-2 * points[:, 0].std(), 1e-3))
        axes = axes * scales[:, None] / noise
        return cls(depth, axes, (means @ axes).astype(np.float32), points / noise)

    @property
    def signal(self) -> Floats:
        """The variance along each axis beyond that of noise."""
        return np.maximum(self.points.var(axis=0) - 1, 0.01)

    def on_genes(self, weights: Floats, offsets: Floats) -> tuple[Floats, Floats]:
        """Turn a linear function of the points into one of `unit_logs`."""
        return (self.axes @ weights).astype(np.float32), (offsets - self.centre @ weights).astype(np.float32)


def linear_scores(cells: Expression, columns: NDArray[np.intp], depth: float, weights: Floats) -> Floats:
    """Return `unit_logs @ weights` on the host."""
    device = cells.counts.device
    return device.to_host(unit_logs(cells.counts.take_columns(columns), depth).dot(device.floats(weights)))
