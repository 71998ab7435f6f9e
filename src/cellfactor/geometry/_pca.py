"""Principal components of log-normalised cells."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry._selection import gene_moments
from cellfactor.solvers import truncated_svd

if TYPE_CHECKING:
    from cellfactor.geometry._expression import Floats
    from cellfactor.kernels import Matrix

_COMPONENTS = 40
VARIANCE_FLOOR = 0.2  # keeps a gene seen in two cells from weighing as much as a real marker


@dataclass(frozen=True)
class PCA:
    """Log-normalised cells, with each gene divided by its spread. Only `matrix` is on the device."""

    matrix: Matrix
    means: Floats
    """Each gene's mean before that division."""
    spreads: Floats
    axes: Floats
    """Genes by principal components."""
    components: Floats
    """Cells by principal components."""


def pca(logged: Matrix, rng: np.random.Generator) -> PCA:
    """Scale the genes of log-normalised cells, and find their main axes."""
    device, n_cells = logged.device, logged.shape[0]
    logged = logged.persist()
    means, squares = gene_moments(logged)
    spreads = np.sqrt(np.maximum(squares - means**2, 0) + VARIANCE_FLOOR).astype(np.float32)
    matrix = logged.scale_columns(1 / spreads).persist()
    rank = max(1, min(_COMPONENTS, n_cells // 5, matrix.n_columns))
    components, axes = truncated_svd(matrix, rank, rng, groups=device.xp.ones((n_cells, 1), np.float32))
    return PCA(matrix, means.astype(np.float32), spreads, device.to_host(axes), device.to_host(components))


def noise_share(variances: Floats, genes_a_row: Floats | float) -> Floats:
    """Return the part of each axis's variance, in units of the noise's, that is noise.

    It is more than one unit, because an axis that is learned from the same rows leans towards their noise (Paul 2007).
    """
    half = np.maximum(variances - 1 - genes_a_row, 2 * genes_a_row**0.5) / 2
    signal = half + np.sqrt(np.maximum(half**2 - genes_a_row, 0)) + 1e-9
    return np.minimum((signal + genes_a_row) / (signal**2 + signal), 1)
