"""The default embedding, rank selection, and the reconstruction scores."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData
from numpy.testing import assert_allclose
from planted import GENES, MARKERS, neighbours, planted_cells, planted_spots
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import cellfactor as cf


def gamma_poisson(rank, dispersion, shape=(600, 300), seed=0):
    rng = np.random.default_rng(seed)
    means = rng.dirichlet(np.full(rank, 0.3), shape[0]) @ rng.gamma(0.5, 6, (rank, shape[1]))
    return AnnData(rng.poisson(means * rng.gamma(1 / dispersion, dispersion, shape)).astype(np.float32))


def test_types_cluster_whatever_their_depth(cells, device):
    cells.X = np.random.default_rng(0).binomial(
        cells.X.toarray().astype(int), np.resize([1, 0.3], cells.n_obs)[:, None]
    )
    cf.tl.gpnmf(cells, device=device)
    clusters = KMeans(4, n_init=5, random_state=0).fit_predict(cells.obsm["X_gpnmf"])
    assert adjusted_rand_score(cells.obs["truth"], clusters) > 0.95
    assert (np.diff(cells.uns["gpnmf"]["loss_history"]) <= 0).all()


def test_usages_and_loadings_give_the_counts_back(cells):
    cf.tl.gpnmf(cells, 4)
    assert_allclose(cells.varm["gpnmf_loadings"].sum(axis=0), 1, rtol=1e-4)
    assert_allclose(cells.obsm["gpnmf_usages"].sum(axis=1), np.ravel(cells.X.sum(axis=1)), rtol=0.15)
    programs = np.argsort(-cells.varm["gpnmf_loadings"], axis=0)[:8] // 20
    assert sorted(map(set, programs.T), key=min) == [{0}, {1}, {2}, {3}]


def test_dispersion_is_estimated_by_gene():
    dispersion = np.resize([0.05, 1.0], 300)
    adata = cf.tl.gpnmf(gamma_poisson(4, dispersion), 4, copy=True)
    model = adata.uns["gpnmf"]["model"]
    found = model["dispersion"][np.argsort(model["genes"].astype(int))]
    assert np.median(found[::2]) < 0.2
    assert np.median(found[1::2]) == pytest.approx(1, abs=0.25)


def test_a_path_stays_a_path():
    rng, time = np.random.default_rng(0), np.linspace(0, 1, 500)
    adata = AnnData(rng.poisson(0.2 + 3 * np.exp(-((time[:, None] - rng.random(300)) ** 2) / 0.02)).astype(np.float32))
    cf.tl.gpnmf(adata, 8)
    assert np.abs(time[neighbours(adata)] - time[:, None]).mean() < 0.02


def test_pseudotime_follows_a_long_path():
    rng, time = np.random.default_rng(0), np.linspace(0, 1, 1200)
    rates = 0.5 + 6 * np.exp(-((time[:, None] - rng.random(300)) ** 2) / 0.008)
    adata = cf.tl.gpnmf(AnnData(rng.poisson(rates).astype(np.float32), uns={"iroot": 0}), copy=True)
    sc.pp.neighbors(adata, use_rep="X_gpnmf", transformer="sklearn")
    sc.tl.diffmap(adata)
    sc.tl.dpt(adata)
    assert np.corrcoef(adata.obs["dpt_pseudotime"].rank(), time)[0, 1] > 0.95
    assert adata.uns["gpnmf"]["params"]["graph_weight"] == 0


@pytest.fixture
def with_an_activity():
    """Twenty genes are raised in a fifth of the cells of every type."""
    cells, rng = planted_cells(400), np.random.default_rng(0)
    cells.obs["on"] = rng.random(400) < 0.2
    cells.X = cells.X.toarray() + rng.poisson(np.outer(cells.obs["on"], (np.arange(160) >= 140) * 4))
    return cells


def test_a_consensus_tells_real_programs_from_spare_factors(with_an_activity, device):
    cells = with_an_activity
    cf.tl.gpnmf(cells, 9, n_starts=6, device=device)
    cf.tl.name_factors(cells, MARKERS | {"stress": GENES[140:], "nothing": GENES[80:140:2]})
    record = cells.uns["gpnmf"]
    table = pd.DataFrame({name: record[name] for name in ("stability", "kinds")}, record["factors"])
    assert list(table["kinds"][[*MARKERS, "stress"]]) == ["identity"] * 4 + ["activity"]
    assert table["stability"]["stress"] == 1
    assert table["stability"].min() < 0.5
    assert "nothing" not in table.index
    assert cf.get.as_anndata(cells).to_df()["stress"].corr(cells.obs["on"]) > 0.9
    assert cf.pl.top_genes(cells, factors="stress", show=False).get_title() == "stress\nactivity, stability 1"
    plt.close()


def test_a_program_has_its_genes_that_were_not_fitted(with_an_activity):
    cells = cf.tl.gpnmf(with_an_activity, 5, n_top_genes=85, copy=True)
    genes = cf.get.top_genes(cells, n_genes=20).groupby("factor", observed=True)["gene"].agg(set)
    assert not cells.var["gpnmf_used"][140:].all()
    assert set(GENES[140:]) in list(genes)


@pytest.mark.parametrize("options", [{"n_starts": 0}, {"n_starts": 2.5}, {"n_starts": 3, "flavor": "paper"}])
def test_bad_starts(cells, options):
    with pytest.raises(ValueError, match="n_starts"):
        cf.tl.gpnmf(cells, **options)


@pytest.mark.parametrize("dispersion", [0.001, 0.5])
@pytest.mark.parametrize("rank", [3, 7])
def test_select_rank_finds_the_planted_rank(rank, dispersion, device):
    adata = gamma_poisson(rank, dispersion, seed=rank)
    cf.tl.select_rank(adata, range(1, 11), device=device)
    assert adata.uns["rank"]["best"] == rank
    assert list(adata.uns["rank"]["ranks"]) == list(range(1, 11))


def test_select_rank_on_spots_and_its_limits():
    spots = planted_spots()
    cf.tl.select_rank(spots)
    assert spots.uns["rank"]["best"] == 4
    with pytest.warns(UserWarning, match="still rises at 3"):
        cf.tl.select_rank(spots, [2, 3])
    for ranks in (5, [], [0, 3], [4, 500]):
        with pytest.raises(ValueError, match="ranks|whole number"):
            cf.tl.select_rank(spots, ranks)


@pytest.mark.parametrize("flavor", ["default", "paper"])
def test_reconstruction_scores_match_the_dense_formulas(cells, flavor):
    cf.tl.gpnmf(cells, 5, flavor=flavor)
    X, fitted = (
        cells.X.toarray().astype(float),
        cells.obsm["gpnmf_usages"].astype(float) @ cells.varm["gpnmf_loadings"].T,
    )
    if flavor == "paper":
        X = np.log1p(X) / np.linalg.norm(np.log1p(X), axis=1, keepdims=True)
    else:
        scale = X.sum(axis=1, keepdims=True) * np.sqrt(fitted.sum(axis=0) / fitted.sum())
        X, fitted = X / scale, fitted / scale
    distances = cdist(X, fitted)
    assert_allclose(
        cf.metrics.rs_scores(cells), np.column_stack([distances.diagonal(), distances.min(axis=1)]), rtol=1e-3
    )
    expected = {
        "explained_variance": 1 - ((X - fitted) ** 2).sum() / ((X - X.mean(axis=0)) ** 2).sum(),
        "rmse": np.sqrt(((X - fitted) ** 2).mean()),
    }
    assert cf.metrics.reconstruction_scores(cells) == pytest.approx(expected, rel=1e-3)
