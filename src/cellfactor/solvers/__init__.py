"""The two solvers, their starts and their one convergence loop. Arrays only, on any device."""

from cellfactor.solvers._counts import Counts
from cellfactor.solvers._graph import Graph, Mixing
from cellfactor.solvers._least_squares import LeastSquares
from cellfactor.solvers._loop import Factorization, Factors, Run, Stop, best_of
from cellfactor.solvers._merging import merged_counts, merged_squares
from cellfactor.solvers._starts import check_rank, make_start
from cellfactor.solvers._svd import truncated_svd

__all__ = [
    "Counts",
    "Factorization",
    "Factors",
    "Graph",
    "LeastSquares",
    "Mixing",
    "Run",
    "Stop",
    "best_of",
    "check_rank",
    "make_start",
    "merged_counts",
    "merged_squares",
    "truncated_svd",
]
