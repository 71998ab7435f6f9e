"""Chooses the number of factors, by the likelihood of held-out counts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import draw_sketch, excess_variation, top_genes
from cellfactor.solvers import check_rank, held_out_likelihoods

if TYPE_CHECKING:
    from collections.abc import Iterable

    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.methods import Sample
    from cellfactor.solvers import Stop

_RANKS = (*range(2, 13), 14, 16, 20, 25, 30)
_FEWEST = 10


@dataclass(frozen=True)
class RankCurve:
    """The likelihood of a held-out row at each rank."""

    best: int
    """The smallest rank within one standard error of the highest likelihood."""
    ranks: NDArray[np.intp]
    log_likelihood: Floats
    standard_error: Floats
    """Of the difference from the highest."""


def rank_curve(
    sample: Sample, ranks: Iterable[int] | None, n_top_genes: int, rng: np.random.Generator, stop: Stop
) -> RankCurve:
    """Try the ranks on a sketch of the rows."""
    cells = sample.expression.take_rows(draw_sketch(sample.expression, rng)).persisted()
    columns = top_genes(excess_variation(cells.counts), cells.genes, n_top_genes, sample.mask)
    matrix = cells.counts.take_columns(columns).persist()
    if min(matrix.shape) < _FEWEST:
        raise ValueError(f"Holding data out needs {_FEWEST} rows and {_FEWEST} genes with counts, not {matrix.shape}.")
    shape = (matrix.shape[0] * 4 // 5, matrix.shape[1] * 4 // 5)
    if ranks is None:
        ranks = [rank for rank in _RANKS if rank <= min(shape)]
    if isinstance(ranks, int | np.integer) or not (ranks := sorted(set(ranks))):
        raise ValueError("ranks must list the ranks to try, such as range(2, 20).")
    for rank in ranks:
        check_rank(rank, shape, ("training rows", "training genes"), "Lower the ranks")
    table = held_out_likelihoods(matrix, ranks, rng, stop)
    gaps = table[table.mean(axis=1).argmax()] - table
    errors = gaps.std(axis=1) / np.sqrt(table.shape[1])
    return RankCurve(int(ranks[np.argmax(gaps.mean(axis=1) <= errors)]), np.array(ranks), table.mean(axis=1), errors)
