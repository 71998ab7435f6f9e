"""The two solvers, their starts and their one convergence loop. Arrays only, on any device."""

from cellfactor.solvers._alignment import align_batches, spread_out, unit_rows
from cellfactor.solvers._batches import Batches
from cellfactor.solvers._counts import Counts
from cellfactor.solvers._dispersion import chi_squares, settle_dispersion, with_dispersion
from cellfactor.solvers._graph import Graph, Mixing
from cellfactor.solvers._least_squares import LeastSquares
from cellfactor.solvers._loop import Factorization, Factors, Run, State, Stop, best_of, repeated
from cellfactor.solvers._merging import merged_counts, merged_dispersed, merged_squares
from cellfactor.solvers._ranks import held_out_likelihoods
from cellfactor.solvers._starts import check_rank, make_start
from cellfactor.solvers._svd import truncated_svd

__all__ = [
    "Batches",
    "Counts",
    "Factorization",
    "Factors",
    "Graph",
    "LeastSquares",
    "Mixing",
    "Run",
    "State",
    "Stop",
    "align_batches",
    "best_of",
    "check_rank",
    "chi_squares",
    "held_out_likelihoods",
    "make_start",
    "merged_counts",
    "merged_dispersed",
    "merged_squares",
    "repeated",
    "settle_dispersion",
    "spread_out",
    "truncated_svd",
    "unit_rows",
    "with_dispersion",
]
