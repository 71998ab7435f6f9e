"""How the package speaks to its user: warnings, short lists in messages, and the progress bar."""

from __future__ import annotations

import inspect
import logging
import warnings
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

_PATIENCE = 2.0  # seconds before a fit counts as long


def warn(message: str) -> None:
    """Warn at the user's own line."""
    inside = (str(Path(__file__).parent), inspect.getfile(contextmanager))
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(inside):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def tell(message: str) -> None:
    """Say what was decided for the user, where nothing is amiss."""
    logging.getLogger("cellfactor").warning(message)  # the lowest level that Python shows by default


def some(names: Iterable[object], count: int = 8) -> str:
    """List the first few names."""
    quoted = [repr(str(name)) for name in names]
    return ", ".join(quoted[:count]) + (f" and {len(quoted) - count} more" if len(quoted) > count else "")


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[], object]]:
    """Yield a function to call at each iteration. The bar is silent for short fits, and at scanpy's verbosity 0."""
    import scanpy as sc
    from tqdm import tqdm

    with tqdm(desc=title, unit=" iterations", delay=_PATIENCE, leave=False, disable=sc.settings.verbosity < 1) as bar:
        yield bar.update
