"""The CUDA sources, and the variants of their kernels that are ever launched. This needs no CuPy."""

from __future__ import annotations

from importlib.resources import files

from cellfactor.kernels._device import MAX_FACTORS

OPTIONS = ("--std=c++17",)

# Lanes that share a stored value, and vectors for each lane; the narrowest that covers the factors is fastest.
_LAYOUTS = [(2, 1), (4, 1), (8, 1), (8, 2), (8, 4), (16, 4), (32, 4), (32, 16)]


def sweep_variant(n_factors: int) -> tuple[str, int]:
    """Name the sweep for this many factors, and say how many of them one launch covers."""
    vector = 4 if n_factors % 4 == 0 else 1
    group, chunks = next((g, c) for g, c in _LAYOUTS if vector * g * c >= min(n_factors, MAX_FACTORS))
    return f"sweep<{vector}, {group}, {chunks}>", vector * group * chunks


KERNELS = {
    **{sweep_variant(n_factors)[0]: "sweep.cu" for n_factors in range(1, MAX_FACTORS + 1)},
    "add_carries": "sweep.cu",
    "damp": "rows.cu",
    "densify": "rows.cu",
    "descend": "rows.cu",
    "smallest": "rows.cu",
}
"""Each kernel's name, and its file."""


def source(kernel: str) -> str:
    """Return the text of the file that holds a kernel."""
    return (files("cellfactor.kernels") / KERNELS[kernel]).read_text(encoding="utf-8")
