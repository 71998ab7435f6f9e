"""Chooses the genes of a fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cellfactor.geometry._expression import TARGET_SUM
from cellfactor.kernels import TINY
from cellfactor.solvers import chi_squares

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray

    from cellfactor.geometry._expression import Expression, Floats
    from cellfactor.kernels import Array, Matrix

_MEAN_BINS = 20


def gene_moments(matrix: Matrix, row_scales: Array = None) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each column's mean and mean square, after scaling the rows."""
    xp = matrix.xp
    scales = xp.ones((matrix.shape[0], 1), np.float32) if row_scales is None else row_scales[:, None]
    sums = matrix.tdot(scales), matrix.map_values(np.square).tdot(scales * scales)
    means, squares = (matrix.device.to_host(total)[:, 0].astype(np.float64) / matrix.shape[0] for total in sums)
    return means, squares


def variability(expressions: Sequence[Expression], columns: Sequence[NDArray[np.intp]]) -> NDArray[np.float64]:
    """Score genes by their dispersion among genes of like mean, as scanpy's default flavor does.

    The datasets are pooled, `columns` giving the same genes in each. A gene that no cell has scores minus infinity.
    """
    sizes = [expression.counts.shape[0] for expression in expressions]
    moments = [
        np.array(gene_moments(expression.counts, TARGET_SUM / expression.totals))[:, own]
        for expression, own in zip(expressions, columns, strict=True)
    ]
    means, squares = np.average(moments, axis=0, weights=sizes)
    seen = means > 0
    variances = np.maximum(squares - means**2, 1e-6 * squares)[seen]  # float32 cannot tell smaller ones from zero
    dispersions = pd.Series(np.log(variances / means[seen]))
    scores = np.full(len(means), -np.inf)
    if seen.any():
        bins = dispersions.groupby(pd.cut(np.log1p(means[seen]), _MEAN_BINS, labels=False))
        scores[seen] = ((dispersions - bins.transform("mean")) / bins.transform("std")).fillna(1.0)
    return scores


def excess_variation(counts: Matrix) -> NDArray[np.float64]:
    """Score genes by how much more they vary than Poisson noise would make them."""
    scores, totals = (counts.device.to_host(array).astype(np.float64) for array in chi_squares(counts))
    # With a handful of counts, a large score is chance.
    return np.where(totals > 0, scores * totals / (totals + 10), -np.inf)


def top_genes(
    scores: NDArray[np.float64],
    names: pd.Index,
    count: int,
    mask: NDArray[np.bool_] | None = None,
    always: NDArray[np.bool_] | None = None,
) -> NDArray[np.intp]:
    """Pick the genes of `mask`, or else the `count` best, and those in `always`; never one that no cell has.

    They come in the order of their names, so that the order of the genes in the object has no effect on a fit.
    """
    if count < 1:
        raise ValueError(f"n_top_genes must be at least 1, not {count}.")
    by_name = np.argsort(names.to_numpy().astype(str), kind="stable")
    if mask is None:
        mask = np.zeros(len(scores), bool)
        mask[by_name[np.argsort(-scores[by_name].round(4), kind="stable")[:count]]] = True
    chosen = (mask if always is None else mask | always) & (scores > -np.inf)
    if not chosen.any():
        raise ValueError("None of the genes that the fit could use has enough counts. Check mask_var and the matrix.")
    return by_name[chosen[by_name]]


def shared_variation(counts: Matrix, components: Floats) -> NDArray[np.float64]:
    """Score genes by how much of their variation these axes of the cells explain, as an F statistic does."""
    device = counts.device
    roots = np.sqrt(device.to_host(counts.row_sums()) + TINY)[:, None]
    basis = np.linalg.qr(roots * np.column_stack([np.ones(len(roots)), components]))[0][:, 1:]  # the first is depth
    excess, totals = (device.to_host(array).astype(np.float64) for array in chi_squares(counts))
    explained = (device.to_host(counts.tdot(device.floats(basis / roots))) ** 2).sum(axis=1) * totals.sum()
    return np.where(totals > 0, explained / ((totals + 10) * np.maximum(excess, 1)), -np.inf)
