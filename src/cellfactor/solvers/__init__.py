"""The two solvers, their starts and their one convergence loop. Arrays only, on any device."""

from cellfactor.solvers._batches import PRIOR_COUNTS, Batches
from cellfactor.solvers._counts import Counts
from cellfactor.solvers._dispersion import chi_squares, fit_dispersion, with_dispersion
from cellfactor.solvers._graph import Graph, Mixing
from cellfactor.solvers._least_squares import LeastSquares
from cellfactor.solvers._loop import Factorization, Factors, Run, State, Stop, best_of, repeated
from cellfactor.solvers._merging import merge_types, merged_counts, merged_dispersed, merged_squares, with_spares
from cellfactor.solvers._placing import place_rows
from cellfactor.solvers._ranks import held_out_likelihoods
from cellfactor.solvers._starts import check_rank, make_start, nndsvd, regress_loadings
from cellfactor.solvers._svd import truncated_svd

__all__ = [
    "PRIOR_COUNTS",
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
    "best_of",
    "check_rank",
    "chi_squares",
    "fit_dispersion",
    "held_out_likelihoods",
    "make_start",
    "merge_types",
    "merged_counts",
    "merged_dispersed",
    "merged_squares",
    "nndsvd",
    "place_rows",
    "regress_loadings",
    "repeated",
    "truncated_svd",
    "with_dispersion",
    "with_spares",
]
