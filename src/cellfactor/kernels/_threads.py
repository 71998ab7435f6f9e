"""The thread pool that runs the CPU kernels, which release the GIL."""

from __future__ import annotations

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import numba
from threadpoolctl import ThreadpoolController

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """Count the threads to use: the usable cores, within `NUMBA_NUM_THREADS` and `OMP_NUM_THREADS`."""
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    cores = int(numba.config.NUMBA_NUM_THREADS)
    return max(1, min(cores, int(limit))) if limit.isdigit() else cores


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), "cellfactor")


def thread_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `function` to each item, on this thread and the pool's. An error or Ctrl-C stops all after their item."""
    results: list[Any] = [None] * len(items)
    places = itertools.count()
    failed = threading.Event()

    def work() -> None:
        try:
            while (at := next(places)) < len(items) and not failed.is_set():
                results[at] = function(items[at])
        except BaseException:
            failed.set()
            raise

    helpers = [_pool().submit(work) for _ in range(min(thread_count(), len(items)) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results


class _BlasLimit:
    """Holds BLAS to one thread while any fit runs: its idle threads spin, and would take the cores from ours."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.fits = 0
        self.lowered: list[tuple[Any, int]] = []
        """The libraries whose limit is the whole process's, and what it was. The last fit to end puts it back."""


@cache
def _blas_limit() -> _BlasLimit:
    return _BlasLimit()


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _limited_by_thread(library: Any) -> bool:
    return library.internal_api == "mkl" or getattr(library, "threading_layer", None) == "openmp"


def _leaving_no_owner() -> Any:
    """Limit nothing. threadpoolctl lets only one thread set OpenBLAS's limit, until that one leaves such a context."""
    return _libraries().select().limit()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Leave the cores to our own pool. Safe to nest, and to enter from several threads."""
    state = _blas_limit()
    own: list[tuple[Any, int]] = []
    with state.lock, _leaving_no_owner():
        for library in _libraries().lib_controllers:
            before = library.num_threads
            if before not in {1, None}:
                library.set_num_threads(1)
                if library.num_threads == 1:  # otherwise another thread owns the limit
                    (own if _limited_by_thread(library) else state.lowered).append((library, before))
        state.fits += 1
    try:
        yield
    finally:
        with state.lock, _leaving_no_owner():
            state.fits -= 1
            if state.fits == 0:
                own, state.lowered = own + state.lowered, []
            for library, before in reversed(own):
                if library.num_threads == 1:  # otherwise the user has set it since
                    library.set_num_threads(before)


if hasattr(os, "register_at_fork"):
    # A forked child has neither the pool's threads nor those that hold the lock.
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_blas_limit.cache_clear)
