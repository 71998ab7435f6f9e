"""Turns a user's array into row blocks, refusing what the kernels could not read safely."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cellfactor.kernels._cpu import CPU
from cellfactor.kernels._matrix import Matrix, Part

if TYPE_CHECKING:
    from collections.abc import Iterator

    from cellfactor.kernels._device import Block, Device
    from cellfactor.kernels._matrix import Parts

_FULL = 0.6  # the share of nonzero values from which BLAS on all of them beats our kernels on those alone
_MOST_IN_A_BLOCK = 2**31 - 1  # which its int32 pointers can count
_MALFORMED = "The sparse matrix is malformed: {}. Rebuild it from its source."


class Summary(NamedTuple):
    """What one look at the stored values tells."""

    smallest: float
    largest: float
    whole: bool
    """Whether every value is a whole number."""


def pick_device(name: str | None, array: Any = None) -> Device:
    """Find the device that `name` stands for; with no name, the one where `array` lives."""
    if name not in {None, "cpu", "cuda"}:
        raise ValueError(f"device={name!r} is not known. Use 'cpu', 'cuda' or None.")
    return _gpu() if name == "cuda" or (name is None and _on_gpu(array)) else CPU


def _gpu() -> Device:
    try:
        from cellfactor.kernels._cuda import CUDA

        CUDA.xp.cuda.runtime.memGetInfo()
    except (ImportError, RuntimeError) as error:
        raise RuntimeError(
            f"device='cuda' needs CuPy and an NVIDIA GPU ({error}). Install cellfactor[cuda12] or cellfactor[cuda13], "
            "whichever matches your driver, or pass device='cpu'."
        ) from error
    return CUDA


def _on_gpu(array: Any) -> bool:
    # `_meta` is a Dask array's kind of chunk, and anndata's views are subclasses.
    return any(kind.__module__.startswith("cupy") for kind in type(getattr(array, "_meta", array)).__mro__)


def on_device(array: Any, device: Device) -> Any:
    """Return an array in a form that `device` can read: it can take from the host, but the CPU cannot from a GPU."""
    if _on_gpu(array):
        return array.get() if device is CPU else array
    return array if hasattr(array, "tocsr") else np.asarray(array)


def as_matrix(array: Any, device: Device) -> Matrix:
    """Split an array into row blocks. None is changed, and float32 CSR, a backed file or a Dask array is not copied."""
    in_file = type(array).__module__.partition(".")[0] in {"anndata", "h5py", "zarr"} and not hasattr(array, "T")
    in_file = in_file and not _on_gpu(array)
    if in_file and getattr(array, "format", None) == "csc":
        array, in_file = array.to_memory(), False  # its rows are spread over the whole file
    if not (in_file or hasattr(array, "__dask_graph__")):
        array = on_device(array, device)
    if len(array.shape) != 2 or 0 in array.shape:
        raise ValueError(f"The matrix must have rows and columns, but its shape is {array.shape}.")
    if array.dtype.kind not in "biuf":
        raise TypeError(f"The matrix must hold real numbers, not {array.dtype}. Convert it with .astype('float32').")
    if not (in_file or hasattr(array, "__dask_graph__")):
        return _from_memory(array, device)

    load = partial(_checked_block, device)
    if in_file:
        head = array[:100]
        n_stored = getattr(head, "nnz", head.size) * array.shape[0] // head.shape[0]
        parts = [
            Part(b - a, slice(a, b), (array.__getitem__, load), True) for a, b in _even_bounds(array, n_stored, device)
        ]
    else:
        from cellfactor.kernels._dask import row_chunks

        parts = [Part(n_rows, task, (load,), True) for n_rows, task in row_chunks(array)]
    return Matrix(device, tuple(parts), int(array.shape[1]))


def _even_bounds(array: Any, n_stored: int, device: Device) -> Iterator[tuple[int, int]]:
    return pairwise(np.unique(np.linspace(0, array.shape[0], device.count_blocks(n_stored) + 1).astype(int)).tolist())


def _checked_block(device: Device, piece: Any) -> Block:
    piece = on_device(piece, device)
    if not hasattr(piece, "tocsr"):
        return _dense_block(device, piece)
    piece = _checked_csr(piece)
    stored = slice(0, int(piece.indptr[-1]))
    if stored.stop > _MOST_IN_A_BLOCK:
        raise ValueError(
            f"A chunk of whole rows holds {stored.stop:,} values, and the limit is {_MOST_IN_A_BLOCK:,}. "
            "Store the matrix as CSR, or rechunk it into fewer rows."
        )
    return device.merge_repeats(device.block(piece.data[stored], piece.indices[stored], piece.indptr, piece.shape[1]))


def _from_memory(array: Any, device: Device) -> Matrix:
    if not hasattr(array, "tocsr"):
        load = partial(_dense_block, device)
        parts = [Part(b - a, array[a:b], (load,)) for a, b in _even_bounds(array, array.size, device)]
        return Matrix(device, tuple(parts), array.shape[1]).persist()

    array = _checked_csr(array)
    indptr = on_device(array.indptr, CPU)
    cuts = np.searchsorted(indptr, np.linspace(0, indptr[-1], device.count_blocks(int(indptr[-1])) + 1)[1:-1])
    parts = []
    for a, b in pairwise(np.unique([0, *cuts, array.shape[0]]).tolist()):
        stored = slice(int(indptr[a]), int(indptr[b]))
        arrays = array.data[stored], array.indices[stored], indptr[a : b + 1] - stored.start, array.shape[1]
        # What is on the GPU already takes no more room there, however full that is.
        parts.append(Part(b - a, device.block(*arrays)) if _on_gpu(array) else Part.of_arrays(device, arrays))
    matrix = Matrix(device, tuple(parts), array.shape[1])
    if device is not CPU:
        matrix = matrix.persist()  # so that the data moves once
    # SciPy reads repeated entries as their sum, which a logarithm of each would not give.
    return matrix.map(device.merge_repeats).persist() if matrix.reduce(_count_repeats)[1][0] else matrix


def summarize(matrix: Matrix) -> Summary:
    """Find the range of the stored values, which is NaN if any of them is."""
    (table,), _ = matrix.reduce(_summarize_block)
    table = matrix.device.to_host(table)
    return Summary(float(table[:, 0].min()), float(table[:, 1].max()), not table[:, 2].any())


def check_values(summary: Summary, name: str, cure: str) -> None:
    """Refuse values that no non-negative model can fit. `cure` says what to use in place of negative ones."""
    if not np.isfinite([summary.smallest, summary.largest]).all():
        raise ValueError(f"{name} holds NaN or infinite values. Replace them, or drop their rows or columns.")
    if summary.smallest < 0:
        raise ValueError(f"{name} holds negative values, as scaled or centred data does. {cure}")
    if summary.largest == 0:
        raise ValueError(f"{name} holds only zeros, so there is nothing to fit. Check how it was filtered.")


def _summarize_block(block: Block) -> Parts:
    xp = block.device.xp
    data = block.data if len(block.data) else xp.zeros(1, np.float32)
    return [xp.stack([data.min(), data.max(), (data != xp.rint(data)).any().astype(np.float32)])[None]], []


def _checked_csr(array: Any) -> Any:
    if array.format not in {"csr", "csc"}:
        return array.tocsr()
    n_major, n_minor = array.shape if array.format == "csr" else array.shape[::-1]
    indptr, indices = on_device(array.indptr, CPU), array.indices
    if len(indptr) != n_major + 1 or indptr[0] != 0 or (indptr[1:] < indptr[:-1]).any():
        raise ValueError(_MALFORMED.format("its indptr does not rise from zero, one step for each row"))
    if indptr[-1] > min(len(indices), len(array.data)):
        raise ValueError(_MALFORMED.format("its indptr points past its values"))
    # Seen as unsigned, a negative index is a huge one, so one pass finds both.
    if indptr[-1] and indices[: int(indptr[-1])].view(f"u{indices.itemsize}").max() >= n_minor:
        raise ValueError(_MALFORMED.format("an index lies outside its shape"))
    return array.tocsr()


def _count_repeats(block: Block) -> Parts:
    return [], [len(block.data) - len(block.device.merge_repeats(block).data)]


def _dense_block(device: Device, rows: Any) -> Block:
    xp = device.xp
    rows = device.floats(rows)
    stored, width = rows != 0, rows.shape[1]
    if xp.count_nonzero(stored) > _FULL * rows.size:
        indices, indptr = xp.tile(xp.arange(width, dtype=np.int32), len(rows)), xp.arange(len(rows) + 1) * width
        return replace(device.block(rows.ravel(), indices, indptr, width), full=True)
    places = xp.flatnonzero(stored)
    indptr = xp.searchsorted(places, xp.arange(len(rows) + 1) * width)
    return device.block(rows.ravel()[places], places - places // width * width, indptr, width)
