import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import kl_div
from sklearn.decomposition import NMF

import cellfactor as cf

LOSSES = ["frobenius", "poisson"]


def counts(shape=(150, 90), rank=4, seed=0):
    rng = np.random.default_rng(seed)
    return rng.poisson(rng.gamma(0.5, 1, (shape[0], rank)) @ rng.gamma(0.5, 1, (rank, shape[1]))).astype(np.float32)


def true_loss(X, scores, loadings, loss):
    fitted = scores.astype(float) @ loadings.T.astype(float)
    return ((X - fitted) ** 2).sum() if loss == "frobenius" else kl_div(X, fitted).sum()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("rank", [1, 3, 8, 9, 16, 17, 33, 70])
def test_the_loss_is_that_of_the_factors_and_never_rises(loss, rank, device):
    X = counts(seed=rank)
    X[5], X[:, 7] = 0, 0
    fit = cf.factorize(sparse.csr_matrix(X), rank, loss=loss, max_iter=30, device=device)
    assert fit.loss_history[-1] == pytest.approx(true_loss(X, fit.scores, fit.loadings, loss), rel=1e-3)
    assert (np.diff(fit.loss_history) <= 0).all()
    assert fit.scores.min() >= 0 and fit.loadings.min() >= 0


@pytest.mark.parametrize("loss", LOSSES)
def test_reaches_scikit_learns_loss(loss, device):
    X = counts()
    options = {"solver": "mu", "beta_loss": "kullback-leibler"} if loss == "poisson" else {}
    peer = NMF(4, init="nndsvda", max_iter=2000, random_state=0, **options)
    expected = true_loss(X, peer.fit_transform(X.astype(float)), peer.components_.T, loss)
    fit = cf.factorize(X, 4, loss=loss, device=device)
    assert fit.converged
    assert true_loss(X, fit.scores, fit.loadings, loss) <= expected * 1.0005


def scrambled(X):
    """CSR with unsorted 64-bit indices, each value split in two entries, and an explicit zero in each row."""
    rng = np.random.default_rng(0)
    rows = [np.concatenate([rng.permutation(np.tile(np.flatnonzero(row), 2)), [0]]) for row in X]
    data = np.concatenate([np.append(row[at[:-1]] / 2, 0) for row, at in zip(X, rows, strict=True)])
    matrix = sparse.csr_matrix((data, np.concatenate(rows), np.cumsum([0, *map(len, rows)])), X.shape)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    "form", [np.asfortranarray, sparse.csc_array, sparse.coo_matrix, scrambled, lambda X: X.astype(np.uint16)]
)
@pytest.mark.parametrize("floor", [0, 1])  # with no zeros, dense input goes through BLAS
def test_every_storage_gives_the_same_fit(loss, form, floor, device):
    X = counts() + floor
    expected = cf.factorize(sparse.csr_matrix(X), 4, loss=loss, max_iter=10, device=device)
    found = cf.factorize(form(X), 4, loss=loss, max_iter=10, device=device)
    assert_allclose(found.loss_history, expected.loss_history, rtol=1e-4)
    assert_allclose(found.scores, expected.scores, atol=1e-3 * expected.scores.max())


@pytest.mark.parametrize("loss", LOSSES)
def test_a_seed_repeats_exactly_across_several_blocks(loss, device):
    X = sparse.csr_matrix(counts((1500, 600)))
    first, again, other = (
        cf.factorize(X, 5, loss=loss, init="random", rng=seed, max_iter=8, device=device) for seed in (1, 1, 2)
    )
    assert_array_equal(first.scores, again.scores)
    assert not np.allclose(first.scores, other.scores)
    assert first.loss_history[-1] == pytest.approx(true_loss(X.toarray(), first.scores, first.loadings, loss), rel=1e-4)


def test_a_given_start_is_used_and_left_alone():
    rng = np.random.default_rng(0)
    start = rng.random((40, 3), np.float32), rng.random((30, 3), np.float32)
    before = start[0].copy()
    assert_allclose(cf.factorize(start[0] @ start[1].T, 3, init=start, max_iter=2).scores, before, atol=1e-3)
    assert_array_equal(start[0], before)


def with_value(value):
    X = counts()
    X[3, 4] = value
    return X


def damaged(name, at, value):
    X = sparse.csr_matrix(counts())
    getattr(X, name)[at] = value
    return X


@pytest.mark.parametrize(
    ("X", "arguments", "message"),
    [
        (with_value(-1), {}, "negative"),
        (with_value(np.nan), {}, "NaN"),
        (with_value(np.inf), {}, "infinite"),
        (np.zeros((5, 5)), {}, "only zeros"),
        (np.ones(5), {}, "rows and columns"),
        (np.ones((5, 2)), {}, "3 factors are more than the 2 columns"),
        (damaged("indices", 5, 90), {}, "malformed"),
        (damaged("indices", 5, -1), {}, "malformed"),
        (damaged("indptr", 5, 0), {}, "malformed"),
        (damaged("indptr", -1, 10**6), {}, "malformed"),
        (counts(), {"loss": "huber"}, "frobenius"),
        (counts(), {"init": "magic"}, "nndsvda"),
        (counts(), {"init": (np.ones((150, 3)), np.ones((3, 90)))}, "shapes"),
        (counts(), {"max_iter": 0}, "max_iter"),
        (counts(), {"device": "tpu"}, "'cpu'"),
    ],
)
def test_bad_input_is_refused(X, arguments, message):
    with pytest.raises(ValueError, match=message):
        cf.factorize(X, 3, **arguments)


@pytest.mark.parametrize("loss", LOSSES)
def test_memory_stays_near_the_stored_input(loss):
    X = sparse.random(4000, 5000, 0.05, "csr", np.float32, np.random.default_rng(0))
    cf.factorize(X[:50], 10, loss=loss, max_iter=2)  # compiling is not part of a fit
    tracemalloc.start()
    cf.factorize(X, 10, loss=loss, max_iter=5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * (X.data.nbytes + X.indices.nbytes)


def run_python(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


FIT = """
import numpy as np, cellfactor as cf
X = np.random.default_rng(0).poisson(1, (80, 60))
print(*(cf.factorize(X, 20, loss=loss, max_iter=5).loss_history[-1] for loss in ("frobenius", "poisson")))
"""


def test_runs_without_anndata_and_on_a_cpu_with_no_wide_vectors():
    blocked = "import sys; sys.modules.update(anndata=None, scanpy=None, pandas=None, tqdm=None)"
    plain = run_python(blocked + FIT, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
    assert_allclose(np.array(plain.split(), float), np.array(run_python(FIT).split(), float), rtol=1e-4)


def test_gamma_poisson_finds_the_dispersion_and_the_optimum(device):
    rng = np.random.default_rng(0)
    means = rng.gamma(1, 1, (1000, 3)) @ rng.gamma(1, 2, (3, 61))
    dispersion = np.geomspace(0.05, 2, 61)
    X = rng.poisson(means * rng.gamma(1 / dispersion, dispersion, means.shape))
    fit = cf.factorize(X, 3, loss="gamma_poisson", tol=1e-7, device=device)
    assert np.median(np.abs(np.log(fit.dispersion / dispersion))) < 0.2

    fitted, shapes = fit.scores.astype(float) @ fit.loadings.T, 1 / fit.dispersion.astype(float)
    assert fit.loss_history[-1] == pytest.approx(
        (kl_div(X, fitted) - kl_div(X + shapes, fitted + shapes)).sum(), rel=1e-4
    )
    assert (np.diff(fit.loss_history) <= 0).all()
    pull, push = (X / fitted).T @ fit.scores, ((X + shapes) / (fitted + shapes)).T @ fit.scores
    assert np.abs((pull - push) * fit.loadings).max() < 1e-3 * (push * fit.loadings).max()
    poisson = cf.factorize(X, 3, loss="poisson")
    assert kl_div(means, fitted).sum() < 0.7 * kl_div(means, poisson.scores @ poisson.loadings.T).sum()
