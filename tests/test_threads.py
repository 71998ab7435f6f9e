"""A call leaves the thread limits of the process as it found them."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from test_factorize import counts, run_python
from threadpoolctl import threadpool_info, threadpool_limits

import cellfactor as cf
from cellfactor.kernels import single_threaded_blas


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def limited_to(count):
    with threadpool_limits(count, "blas"):
        return blas_threads()


@pytest.fixture
def other():
    """Run a function in one other thread, which stays alive."""
    if not blas_threads():
        pytest.skip("this BLAS has no thread limit")
    with ThreadPoolExecutor(1) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


def test_a_limit_takes_hold_in_any_thread_after_a_fit_in_any_other(other):
    cf.factorize(counts(), 2, max_iter=2)
    assert other(limited_to, 3) == {3}
    other(lambda: cf.factorize(counts(), 2, max_iter=2))
    assert limited_to(3) == {3}


# In a new process, so that each library is loaded before the first fit.
OVERLAP = """
import numpy, scipy.linalg
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import ThreadpoolController
from cellfactor.kernels import single_threaded_blas

blas, pool = ThreadpoolController().select(user_api="blas"), ThreadPoolExecutor(1)
other = lambda function, *arguments: pool.submit(function, *arguments).result()
threads = lambda: [library["num_threads"] for library in blas.info()]
before = threads(), other(threads)
first, second = single_threaded_blas(), single_threaded_blas()
first.__enter__(), other(second.__enter__)
first.__exit__(None, None, None)
assert set(other(threads)) <= {1}, "the fit that still runs has lost its limit"
other(second.__exit__, None, None, None)
assert (threads(), other(threads)) == before
"""


def test_fits_may_end_in_another_order_than_they_began():
    run_python(OVERLAP, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2")


@pytest.mark.parametrize("limit", [1, 3])
def test_a_limit_that_ends_during_a_fit_does_not_come_back(limit, other):
    before, fit = blas_threads(), single_threaded_blas()
    with threadpool_limits(limit, "blas"):
        other(fit.__enter__)
    other(fit.__exit__, None, None, None)
    assert blas_threads() == before
