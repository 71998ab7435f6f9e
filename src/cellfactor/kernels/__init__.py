"""The few operations on a large matrix that the solvers are written against, for each device."""

from cellfactor.kernels._cpu import CPU
from cellfactor.kernels._device import MAX_FACTORS, TINY, Array, Block, Device, Sweep, Term
from cellfactor.kernels._ingest import Summary, as_matrix, check_values, on_device, pick_device, summarize
from cellfactor.kernels._matrix import Matrix
from cellfactor.kernels._neighbors import nearest, neighbors
from cellfactor.kernels._threads import single_threaded_blas

__all__ = [
    "CPU",
    "MAX_FACTORS",
    "TINY",
    "Array",
    "Block",
    "Device",
    "Matrix",
    "Summary",
    "Sweep",
    "Term",
    "as_matrix",
    "check_values",
    "nearest",
    "neighbors",
    "on_device",
    "pick_device",
    "single_threaded_blas",
    "summarize",
]
