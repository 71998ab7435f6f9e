"""Runs every kernel of a device beside the CPU's. It needs only NumPy, SciPy, numba and threadpoolctl."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from cellfactor.kernels import CPU, Block, Device, Term, nearest

RANKS = (1, 3, 7, 8, 13, 16, 20, 30, 50, 64, 120, 127, 200, 255, 512)  # between them, every variant of the sweep
TOLERANCE = 1e-4


def uneven_counts(n_rows: int, n_columns: int) -> sparse.csr_matrix:
    """Draw rows from empty to nearly full, with their columns in no order."""
    rng = np.random.default_rng(0)
    X = sparse.csr_matrix(rng.poisson(rng.choice([0, 0.002, 0.1, 2], (n_rows, 1)), (n_rows, n_columns)), dtype="f")
    return sparse.csr_matrix((X.data, rng.permutation(n_columns)[X.indices], X.indptr), X.shape)


def calls(device: Device, X: sparse.csr_matrix) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Yield each kernel on the same numbers for any device."""
    rng, xp, (n_rows, n_columns) = np.random.default_rng(0), device.xp, X.shape
    block = device.block(X.data, X.indices, X.indptr, n_columns)

    def draw(*shape: int) -> Any:
        return device.floats(rng.random(shape) + 0.1)

    def dense(own: Block) -> Any:
        return device.densify(own, slice(0, n_rows))

    def damp(fitted: Any, shapes: Any) -> tuple[Any, Any]:
        fitted = fitted.copy()
        return device.damp(dense(block), fitted, shapes), fitted

    for rank in RANKS:
        factors = draw(n_rows, rank), draw(n_columns, rank)
        for term in Term:
            sweep = partial(device.sweep, block, term, *factors, rows=True, columns=True, losses=term != Term.VALUE)
            yield f"sweep, {term.name.lower()}, {rank} factors", sweep
        gram = factors[1].T @ factors[1] / n_columns + device.floats(np.eye(rank))
        yield f"descend, {rank} factors", partial(device.descend, factors[0], gram, draw(n_rows, rank), draw(n_rows), 2)
    yield "densify", partial(device.densify, block, slice(5, n_rows))
    yield "damp", partial(damp, draw(n_rows, n_columns), draw(n_columns))
    yield "rescale", partial(device.rescale, block, draw(n_rows))
    places = xp.asarray(np.arange(n_columns, dtype=np.int32) // 2 - 10)
    yield (
        "take_columns, merge_repeats",
        lambda: dense(device.merge_repeats(device.take_columns(block, places, n_columns))),
    )
    points = draw(n_rows, 20)
    for count in (1, np.int64(15), 40):
        yield f"{count} nearest", lambda count=count: device.floats(nearest(device, points[:50] + 1, points, count)[1])


def gaps(device: Device, X: sparse.csr_matrix) -> Iterator[tuple[str, float, Callable[[], Any]]]:
    """Yield each kernel's name, its largest gap from the CPU's as a share of the largest value, and the call."""
    for (name, call), (_, on_cpu) in zip(calls(device, X), calls(CPU, X), strict=True):
        found, expected = (result if isinstance(result, tuple) else (result,) for result in (call(), on_cpu()))
        pairs = [(device.to_host(own), other) for own, other in zip(found, expected, strict=True) if other is not None]
        yield (
            name,
            float(np.max([np.abs(own - other).max() / (np.abs(other).max() + 1e-30) for own, other in pairs])),
            call,
        )
