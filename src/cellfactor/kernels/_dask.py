"""Runs a matrix's blocks as Dask tasks: on the active `Client` if there is one, and otherwise on local threads."""

from __future__ import annotations

import warnings
from functools import partial
from typing import TYPE_CHECKING, Any

import dask
from dask.base import get_scheduler

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence


def row_chunks(array: Any) -> list[tuple[int, Any]]:
    """Return the height of each chunk of whole rows, and the task that makes it."""
    if any(size != size for sizes in array.chunks for size in sizes):  # NaN, as after a lazy boolean mask
        array = array.copy().compute_chunk_sizes()
    array = array.rechunk({1: -1})
    return [(int(size), chunk) for size, chunk in zip(array.chunks[0], array.to_delayed()[:, 0], strict=True) if size]


def on_cluster() -> bool:
    """Say whether tasks go to a `dask.distributed` cluster."""
    return hasattr(getattr(get_scheduler(), "__self__", None), "scheduler_info")


def _call(function: Callable[..., Any], arguments: Callable[[Any], Sequence[Any]], source: Any) -> Any:
    return function(*arguments(source))


def tasks(function: Callable[..., Any], jobs: Sequence[tuple[Any, Callable[[Any], Sequence[Any]]]]) -> list[Any]:
    """Make a task of `function(*arguments(source))` for each pair of a source and its `arguments`."""
    # Wrapped, so that Dask neither searches the factors inside nor sends them once for each block.
    shared = dask.delayed(partial(function), traverse=False)
    return [
        dask.delayed(_call)(
            shared,
            partial(arguments),
            source if dask.is_dask_collection(source) else dask.delayed(source, traverse=False),
        )
        for source, arguments in jobs
    ]


def compute(work: Sequence[Any]) -> list[Any]:
    """Run tasks, and fetch their results in order."""
    with warnings.catch_warnings():
        # The factors travel inside the graph on purpose: scattered data would be lost with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        return list(dask.compute(*work, optimize_graph=False))


def keep(work: Sequence[Any]) -> list[Any]:
    """Run tasks and leave their results on the workers, which spill them to disk, or remake them if one is lost."""
    return list(dask.persist(*work, optimize_graph=False))
