"""Arithmetic on factors that both solvers use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from cellfactor.kernels import Array

# Multiplicative updates shrink unused entries without end; subnormal floats are slow, and zero is never left.
FLOOR = 1e-16


def multiply(xp: Any, factor: Array, pull: Array, push: Array) -> Array:
    """Take a multiplicative step."""
    return xp.maximum(factor * pull / push, FLOOR)


def inner(left: Array, right: Array) -> Array:
    """Sum the products of two arrays in float64."""
    return (left * right).sum(dtype=np.float64)


def column_sums(xp: Any, factor: Array, dtype: Any = np.float32) -> Array:
    """Sum a tall array's columns by a matrix product, which is several times faster than a reduction."""
    return xp.ones(len(factor), dtype) @ factor.astype(dtype, copy=False)
