from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from cellfactor.kernels import as_matrix, check_values, pick_device, single_threaded_blas, summarize
from cellfactor.solvers import (
    Counts,
    Factorization,
    LeastSquares,
    Stop,
    check_rank,
    fit_dispersion,
    make_start,
    merged_counts,
    merged_dispersed,
    merged_squares,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

__all__ = ["Factorization", "factorize"]

_STARTS = {"frobenius": merged_squares, "poisson": merged_counts, "gamma_poisson": merged_dispersed}


@single_threaded_blas()
def factorize(
    X: Any,
    n_components: int,
    *,
    loss: Literal["frobenius", "poisson", "gamma_poisson"] = "frobenius",
    init: Literal["nndsvd", "nndsvda", "random"] | tuple[ArrayLike, ArrayLike] | None = None,
    rng: int | np.random.Generator | None = 0,
    device: Literal["cpu", "cuda"] | None = None,
    max_iter: int = 500,
    tol: float = 1e-5,
) -> Factorization:
    """Factorize a non-negative matrix: `X ≈ scores @ loadings.T`.

    This works on plain arrays, and needs neither anndata nor scanpy.

    Parameters
    ----------
    X
        A dense or sparse matrix. It is not changed.
    n_components
        The number of factors.
    loss
        `"frobenius"` is the sum of squared residuals. `"poisson"` is the generalised Kullback-Leibler divergence.
        `"gamma_poisson"` is half the negative binomial deviance, with each column's dispersion estimated beforehand.
    init
        A method, or the `(scores, loadings)` to start from. By default a brief fit with a few spare factors, which
        are then merged: it tends to end in a better minimum.
    rng
        A seed or a generator, for the start.
    device
        Where to compute. By default, where `X` lives.
    max_iter
        The most iterations to take.
    tol
        Stop once an iteration changes the loss by less than this share of it.

    Returns
    -------
    The scores, the loadings, the loss after each iteration, and any dispersion.

    Examples
    --------
    >>> import numpy as np, cellfactor as cf
    >>> counts = np.random.default_rng(0).poisson(2.0, (100, 30))
    >>> cf.factorize(counts, 3, loss="poisson").loadings.shape
    (30, 3)
    """
    if loss not in _STARTS:
        raise ValueError(f"loss={loss!r} is not known. Use one of {list(_STARTS)}.")
    stop = Stop(max_iter, tol)
    matrix = as_matrix(X, pick_device(device, X))
    check_rank(n_components, matrix.shape)
    matrix = matrix.persist()
    check_values(summarize(matrix), "X", "Pass the values from before that step.")
    generator = np.random.default_rng(rng)
    if init is None:
        start = _STARTS[loss](matrix, n_components, generator)
    else:
        start = make_start(matrix, n_components, init, generator)
    if loss != "gamma_poisson":
        return (LeastSquares if loss == "frobenius" else Counts)(matrix).run(start).advance(stop).result()
    solver, settled = fit_dispersion(Counts(matrix), start, 3, Stop(10, 0))
    result = solver.run(settled if init is None else start).advance(stop).result()
    return replace(result, dispersion=matrix.device.to_host(solver.dispersion))
