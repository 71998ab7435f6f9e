"""Compiles a numba function through a disk cache that never gives the wrong code.

numba keeps all the variants and CPUs of a function under one index, which it updates with no lock. It watches only the
function's own source file, and trusts what it reads. So here each kernel is named after all that decides its code, and
its files count only with a seal that holds their checksum.
"""

from __future__ import annotations

import hashlib
import inspect
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import llvmlite
import numba
import numpy as np

from cellfactor.kernels._simd import target

if TYPE_CHECKING:
    from collections.abc import Callable


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


# Read on import: by the first call, the files may no longer be the code that runs.
_SOURCES = _digest(*(file.read_bytes() for file in sorted(Path(__file__).parent.glob("_*.py"))))


def compile_cached(function: Callable[..., Any], signature: tuple[Any, ...], **options: Any) -> Any:
    """Load or compile `function` for one signature. It may close over plain constants, which tell variants apart."""
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    constants = inspect.getclosurevars(function).nonlocals
    # numba names both the files and the machine code's symbols after this.
    name = function.__qualname__ = f"{function.__name__}_{_digest(_SOURCES, versions, target(), constants)}"
    try:
        loop = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return numba.njit(signature, **options)(function)
    folder = Path(loop.stats.cache_path)
    try:
        if not _seal(folder, name).exists():
            for file in _files(folder, name):
                file.unlink(missing_ok=True)
        loop.compile(signature)
        if loop.stats.cache_misses:
            _seal(folder, name).touch()
    except OSError:  # a full disk, another user's files, or another process that is replacing them
        if not loop.signatures:
            return numba.njit(signature, **options)(function)
    loop.disable_compile()
    return loop


def _files(folder: Path, name: str) -> list[Path]:
    return sorted(folder.glob(f"*.{name}-*.nb[ic]"))


def _seal(folder: Path, name: str) -> Path:
    """Name the empty file that vouches for a kernel's files as they are now."""
    return folder / f"{name}.{_digest(*(file.read_bytes() for file in _files(folder, name)))}.seal"
