"""Files, Dask arrays, clusters, and the paths that only large data takes."""

import os
import signal

import anndata as ad
import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import planted_cells, signatures, thinned
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors
from test_inputs import TOOLS, Tool

import cellfactor as cf
from cellfactor.kernels import CPU, nearest
from cellfactor.solvers import Stop


@pytest.fixture(params=TOOLS)
def tool(request):
    return Tool(request.param)


@pytest.fixture
def da():
    return pytest.importorskip("dask.array", reason="needs the dask extra")


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options, memory_limit="800MiB", scheduler_kwargs={"dashboard": False}) as local:
        yield local


@pytest.fixture
def client(cluster):
    with cluster.get_client() as active:
        yield active


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_matrix, np.asarray])
def test_a_backed_file(tool, form, tmp_path):
    adata = tool.data()
    adata.X = form(adata.X.toarray())
    adata.write_h5ad(tmp_path / "data.h5ad")
    backed = ad.read_h5ad(tmp_path / "data.h5ad", backed="r")
    tool.run(backed)
    tool.assert_same(np.asarray(backed.obsm[tool.slot]))
    assert backed.isbacked


@pytest.mark.parametrize(("form", "kept"), [("sparse", 2**28), ("sparse", 15_000), ("dense", 2**28)])
def test_a_dask_array(tool, form, kept, da, monkeypatch):
    monkeypatch.setattr("cellfactor.kernels._matrix.KEPT_FROM_OUTSIDE", kept)
    adata = tool.data()
    adata.X = (
        da.from_array(adata.X, (70, -1), asarray=False) if form == "sparse" else da.from_array(adata.X.toarray(), 70)
    )
    tool.run(adata)
    tool.assert_same(np.asarray(adata.obsm[tool.slot]))
    assert isinstance(adata.X, da.Array)


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_a_lazily_read_file(tool, suffix, da, tmp_path):
    pytest.importorskip("xarray", reason="anndata's read_lazy needs xarray")
    getattr(tool.data(), f"write_{suffix}")(tmp_path / f"data.{suffix}")
    lazy = ad.experimental.read_lazy(tmp_path / f"data.{suffix}")
    tool.run(lazy)
    tool.assert_same(np.asarray(lazy.obsm[tool.slot]))


def test_a_malformed_chunk_is_refused(da):
    X = planted_cells().X
    X.indices[-1] = 10**6
    with pytest.raises(ValueError, match="malformed"):
        cf.factorize(da.from_array(X, X.shape, asarray=False), 2)


def test_a_cluster_agrees_with_memory(tool, da, client):
    adata = tool.data()
    adata.X = da.from_array(adata.X, (130, -1), asarray=False)
    tool.run(adata)
    tool.assert_same(np.asarray(adata.obsm[tool.slot]))
    assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 20


def test_a_worker_killed_in_mid_fit(da, client, monkeypatch):
    X, iterations = da.from_array(planted_cells().X, (60, -1), asarray=False), []
    options = {"loss": "poisson", "init": "random", "max_iter": 12, "tol": 0}
    expected = cf.factorize(X, 4, **options)
    victim = max(client.run(os.getpid).values())

    def kill_at_the_fifth(*_):
        iterations.append(None)
        if len(iterations) == 5:
            os.kill(victim, signal.SIGKILL)

    stop = Stop
    monkeypatch.setattr("cellfactor._factorize.Stop", lambda max_iter, tol: stop(max_iter, tol, kill_at_the_fifth))
    np.testing.assert_array_equal(cf.factorize(X, 4, **options).scores, expected.scores)
    client.wait_for_workers(2, timeout=60)
    assert victim not in client.run(os.getpid).values()


def test_a_matrix_larger_than_the_workers_memory(da, client):
    rows = sparse.csr_matrix(
        np.random.default_rng(0).poisson(np.outer(np.resize([2, 5], 1000), np.ones(2000))), dtype="f"
    )
    n_chunks = 120
    assert n_chunks * (rows.data.nbytes + rows.indices.nbytes) > 2 * 800 * 2**20
    seed = da.from_array(rows, rows.shape, asarray=False)
    X = da.concatenate([seed.map_blocks(lambda chunk, at: chunk * 1, at, meta=rows[:0, :0]) for at in range(n_chunks)])
    found, expected = (cf.factorize(data, 1, loss="poisson", init="random", max_iter=1) for data in (X, rows))
    assert found.loss_history[-1] == pytest.approx(n_chunks * expected.loss_history[-1], rel=1e-3)


def test_a_rare_type_survives_the_sketch(monkeypatch):
    monkeypatch.setattr("cellfactor.geometry._sketch.SKETCH_SIZE", 1000)
    rng = np.random.default_rng(0)
    kinds = np.where(np.arange(20_000) % 500 == 0, 3, rng.integers(3, size=20_000))
    cells = ad.AnnData(sparse.csr_matrix(rng.poisson(400 * signatures()[kinds])), var=planted_cells().var)
    Tool("anmf").run(cells)
    assert (cells.obs["anmf"][kinds == 3] == "D").mean() > 0.9
    cf.tl.gpnmf(cells, 8)
    near = NearestNeighbors(n_neighbors=10).fit(cells.obsm["X_gpnmf"]).kneighbors(cells.obsm["X_gpnmf"][kinds == 3])[1]
    assert (kinds[near] == 3).mean() > 0.9


@pytest.mark.parametrize("distinct", [12_000, 3])
def test_approximate_neighbours(distinct):
    rng = np.random.default_rng(0)
    points = np.resize(rng.normal(size=(distinct, 8)) @ rng.normal(size=(8, 20)), (12_000, 20))
    adata = ad.AnnData(obsm={"X_pca": points})
    cf.pp.mutual_knn_graph(adata, n_neighbors=10)
    found = adata.obsp["mutual_knn_distances"].data.reshape(-1, 10)[:300]
    expected = NearestNeighbors(n_neighbors=11).fit(points).kneighbors(points[:300])[0][:, 1:]
    assert np.isclose(found, expected, atol=1e-3).mean() > 0.9
    assert_allclose(found.mean(), expected.mean(), rtol=0.01, atol=1e-3)


def test_a_graph_that_cannot_fit_is_refused():
    adata = ad.AnnData(obsm={"X_pca": np.zeros((300_000, 1), np.float32)})
    with pytest.raises(ValueError, match="300,000,000 links.*GiB.*n_neighbors=666"):
        cf.pp.mutual_knn_graph(adata, n_neighbors=1000)


def test_a_chunk_too_large_to_index_is_refused(da, monkeypatch):
    monkeypatch.setattr("cellfactor.kernels._ingest._MOST_IN_A_BLOCK", 1000)
    with pytest.raises(ValueError, match="limit is 1,000. Store the matrix as CSR"):
        cf.factorize(da.from_array(planted_cells().X.tocsc(), (-1, 20), asarray=False), 2)


def test_dask_knows_the_size_of_a_block(da):
    from dask.sizeof import sizeof

    X = planted_cells().X
    assert sizeof(CPU.block(X.data, X.indices, X.indptr, X.shape[1])) == pytest.approx(8 * X.nnz, rel=0.02)


@pytest.mark.parametrize("batch_key", [None, "batch"])
def test_cells_placed_in_one_pass_lie_where_a_full_solve_puts_them(batch_key, device, monkeypatch):
    cells = planted_cells(600)
    cells.obs["batch"] = np.arange(600) // 300
    cells = ad.concat([cells[:300], thinned(cells[300:], np.resize([0.9, 0.4, 0.6], cells.n_vars))])
    cf.tl.gpnmf(cells, 4, batch_key=batch_key)
    exact = cf.tl.project(cells, cells, tol=1e-7, copy=True).obsm["gpnmf_usages"]
    monkeypatch.setattr("cellfactor.methods.embedding._default.SKETCH_SIZE", 100)
    quick = cf.tl.project(cells, cells, device=device, copy=True)
    assert quick.uns["gpnmf"]["n_iter"] == 6
    assert ((quick.obsm["gpnmf_usages"] - exact) ** 2).sum() < 0.002 * ((exact - exact.mean(axis=0)) ** 2).sum()


@pytest.mark.parametrize("seed", range(8))
def test_few_points_are_searched_exactly(seed):
    rng = np.random.default_rng(seed)
    points, queries = (rng.normal(size=(size, 1 + 5 * seed)).astype("f") for size in rng.integers(1, 300, 2))
    count = rng.integers(1, len(points) + 1)
    places, distances = nearest(CPU, queries, points, count)
    assert_allclose(distances, np.sort(cdist(queries, points), axis=1)[:, :count], atol=2e-3)
    assert_allclose(distances, np.take_along_axis(cdist(queries, points), places, 1), atol=2e-3)
