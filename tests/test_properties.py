"""What must hold for every valid input, and under every way of calling."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anndata as ad
import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import MARKERS, planted_cells, planted_spots
from scipy import sparse
from test_factorize import FIT, counts, run_python
from threadpoolctl import threadpool_info

import cellfactor as cf

pytestmark = pytest.mark.filterwarnings("ignore:.*markers are not in the data")

REFERENCE = {"reference": planted_cells(120, 2), "reference_labels_key": "truth"}
CALLS = {
    "markers": ("X_anmf", lambda adata, **more: cf.tl.annotate_anmf(adata, MARKERS, **more)),
    "labels": ("X_anmf", lambda adata, **more: cf.tl.annotate_anmf(adata, labels_key="labels", **more)),
    "reference": ("X_anmf", lambda adata, **more: cf.tl.annotate_anmf(adata, **REFERENCE, **more)),
    "embedding": ("X_gpnmf", lambda adata, n=None, **more: cf.tl.gpnmf(adata, n, **more)),
    "free spots": (
        "snmf_proportions",
        lambda adata, n=None, **more: cf.tl.snmf_deconvolve(adata, n or min(4, adata.n_obs), **more),
    ),
    "marker spots": ("snmf_proportions", lambda adata, **more: cf.tl.snmf_deconvolve(adata, markers=MARKERS, **more)),
    "reference spots": ("snmf_proportions", lambda adata, **more: cf.tl.snmf_deconvolve(adata, **REFERENCE, **more)),
}


def data(name, seed=0):
    return planted_spots(seed=seed) if "spots" in name else planted_cells(seed=seed)


def fit(name, adata, **more):
    slot, call = CALLS[name]
    return np.asarray(call(adata, copy=True, **more).obsm[slot])


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_order_a_zero_gene_and_storage_change_nothing(name, seed):
    adata, rng = data(name, seed), np.random.default_rng(seed)
    expected = fit(name, adata)
    zero = ad.AnnData(sparse.csr_matrix((adata.n_obs, 1), dtype="f"), adata.obs[[]], {"var_names": ["AAA"]})
    wider = ad.concat([adata, zero], axis=1, merge="first")
    rows = rng.permutation(adata.n_obs)
    changed = wider[rows][:, rng.permutation(wider.n_vars)].copy()
    changed.X = [changed.X.toarray(), changed.X.tocsc(), changed.X.astype(np.int64)][seed]
    assert_allclose(fit(name, changed), expected[rows], atol=0.03 * expected.max())


def extreme(adata, kind):
    X = adata.X.toarray()
    if kind == "identical rows":
        X = np.tile(X[0], (len(X), 1))
    elif kind == "millions":
        X = X * 3e6
    elif kind == "one huge count":
        X[3, 3] = 1e9
    elif kind == "one count a row":
        X = np.eye(adata.n_vars)[X.argmax(axis=1)]
    adata.X = X
    return adata[: int(kind.split()[0])].copy() if kind[0].isdigit() else adata


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    "kind", ["identical rows", "millions", "one huge count", "one count a row", "1 row", "2 rows", "9 rows"]
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_extreme_input_gives_finite_results(name, kind):
    adata = extreme(data(name), kind)
    slot, call = CALLS[name]
    call(adata)
    key = slot.removeprefix("X_").partition("_")[0]
    for array in (adata.obsm[slot], adata.varm[f"{key}_loadings"], adata.obs.select_dtypes("number")):
        assert np.isfinite(np.asarray(array, float)).all()
    if key == "snmf":
        assert_allclose(adata.obsm[slot].sum(axis=1), 1, rtol=1e-5)
    assert np.isfinite(np.asarray(cf.tl.project(adata, adata, copy=True).obsm[slot])).all()


@pytest.mark.parametrize("name", ["embedding", "free spots"])
@pytest.mark.parametrize("flavor", ["default", "paper"])
def test_one_factor(name, flavor):
    scores = fit(name, data(name), n=1, flavor=flavor)
    assert scores.shape[1] == 1 and (scores > 0).all()


@pytest.mark.parametrize("evidence", ["markers", "reference"])
def test_one_type(evidence):
    cells, spots = planted_cells(), planted_spots()
    reference = {**REFERENCE, "reference": REFERENCE["reference"][REFERENCE["reference"].obs["truth"] == "A"]}
    options = {"markers": {"A": MARKERS["A"]}} if evidence == "markers" else reference
    cf.tl.annotate_anmf(cells, **options)
    assert (cells.obs["anmf"][cells.obs["truth"] == "A"] == "A").all()
    assert (cells.obs["anmf"][cells.obs["truth"] != "A"] == "Unknown").mean() > 0.8
    cf.tl.snmf_deconvolve(spots, **options)
    found, truth = spots.obsm["snmf_proportions"], spots.obsm["truth"]["A"]
    assert list(found) == ["A", "Unknown"]
    assert found["A"].corr(truth) > 0.97
    assert (found["A"] - truth).abs().mean() < 0.15


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("linked", [0, 100])
def test_a_graph_with_isolated_rows(name, linked):
    adata = data(name)
    cf.pp.mutual_knn_graph(adata)
    keep = sparse.diags((np.arange(adata.n_obs) < linked) * 1.0)
    adata.obsp["sparse"] = keep @ adata.obsp["mutual_knn_connectivities"] @ keep
    assert np.isfinite(fit(name, adata, **{"mixing_key" if "spots" in name else "neighbors_key": "sparse"})).all()


def large_fit(seed):
    return cf.factorize(sparse.csr_matrix(counts((1200, 500), seed=seed)), 5, loss="poisson", max_iter=5).loss_history


def test_calls_from_threads_give_the_same_results_and_leave_blas_alone():
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        losses = pool.map(large_fit, range(4))
        scores = pool.map(lambda name: fit(name, data(name)), CALLS)
    for seed, found in enumerate(losses):
        assert_allclose(found, large_fit(seed), rtol=1e-5)
    for name, found in zip(CALLS, scores, strict=True):
        assert_allclose(found, fit(name, data(name)), atol=1e-3)
    assert all(library in threadpool_info() for library in before)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("workers", ["fork", "joblib"])
def test_calls_from_worker_processes(workers):
    expected = [large_fit(seed) for seed in range(2)]  # the pool's threads now exist, and a fork loses them
    if workers == "joblib":
        found = joblib.Parallel(2, timeout=120)(joblib.delayed(large_fit)(seed) for seed in range(2))
    elif "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("this system cannot fork")
    else:
        with multiprocessing.get_context("fork").Pool(2) as pool:
            found = pool.map_async(large_fit, range(2)).get(120)
    assert_allclose(found, expected, rtol=1e-3)


@pytest.mark.parametrize("variable", ["NUMBA_NUM_THREADS", "OMP_NUM_THREADS"])
def test_thread_counts_follow_the_usual_settings(variable):
    code = FIT.replace("(80, 60)", "(800, 600)") + "import threading; print(threading.active_count())"
    assert run_python(code, **{variable: "1"}).split()[-1] == "1"


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_stops_a_fit():
    code = (
        FIT + "X = np.tile(X, (30, 30)); print(flush=True); cf.factorize(X, 20, loss='poisson', tol=0, max_iter=10**9)"
    )
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n" + code  # a shell may ignore it
    with subprocess.Popen(
        [sys.executable, "-u", "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            process.stdout.readline(), process.stdout.readline()
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=30)[1]
        finally:
            process.kill()


def test_the_first_call_says_that_it_compiles_even_with_nowhere_to_cache(tmp_path):
    package = shutil.copytree(
        Path(cf.__file__).parent, tmp_path / "cellfactor", ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file in a folder's place blocks it even for root.
    (package / "kernels" / "__pycache__").touch()
    (tmp_path / "blocked").touch()
    code = "import numpy as np, cellfactor as cf; cf.factorize(np.ones((4, 4)), 1, loss='poisson', init='random')"

    def says_compiling(home):
        places = {"PYTHONPATH": str(tmp_path), "HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}
        done = subprocess.run([sys.executable, "-c", code], env=os.environ | places, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr.count("compiling")

    assert [says_compiling(tmp_path / home) for home in ("blocked", "home", "home")] == [1, 1, 0]


def test_too_many_factors_are_refused():
    with pytest.raises(ValueError, match="at most 512"):
        cf.factorize(sparse.identity(1000), 513)
