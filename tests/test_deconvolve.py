"""The default deconvolution, on slides with known proportions."""

import anndata as ad
import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import GENES, MARKERS, TYPES, planted_cells, planted_spots, reference, signatures, thinned
from scipy.optimize import linear_sum_assignment
from sklearn.neighbors import kneighbors_graph

import cellfactor as cf


def correlation(adata, columns=None):
    truth, found = adata.obsm["truth"], adata.obsm["snmf_proportions"]
    table = np.corrcoef(truth.T, found.T)[: truth.shape[1], truth.shape[1] :]
    if columns is None:
        return table[linear_sum_assignment(-table)].min()
    return min(table[list(truth).index(name), list(found).index(name)] for name in columns)


def error(adata):
    return np.abs(adata.obsm["snmf_proportions"][TYPES] - adata.obsm["truth"]).to_numpy().mean()


@pytest.mark.parametrize("loss", ["poisson", "gamma_poisson"])
def test_no_prior_knowledge(spots, loss, device):
    cf.tl.snmf_deconvolve(spots, 4, loss=loss, device=device)
    proportions = spots.obsm["snmf_proportions"]
    assert correlation(spots) > 0.98
    assert_allclose(proportions.sum(axis=1), 1, rtol=1e-5)
    assert_allclose(spots.obs["snmf_entropy"], -(proportions * np.log(proportions)).sum(axis=1), atol=1e-5)
    assert (spots.obs["snmf"] == proportions.idxmax(axis=1)).all()
    assert (np.diff(spots.uns["snmf"]["loss_history"]) <= 0).all()


def test_seeds_agree(spots):
    first, second = (cf.tl.snmf_deconvolve(spots, 4, rng=seed, copy=True).obsm["snmf_proportions"] for seed in (1, 2))
    pairs = np.corrcoef(first.T, second.T)[:4, 4:].argmax(axis=1)
    assert np.abs(first.to_numpy() - second.to_numpy()[:, pairs]).mean() < 0.025


@pytest.mark.parametrize("max_iter", [None, 600])
def test_markers_name_the_columns_and_do_not_drift(spots, max_iter, device):
    cf.tl.snmf_deconvolve(spots, markers=MARKERS, max_iter=max_iter, tol=0 if max_iter else None, device=device)
    assert list(spots.obsm["snmf_proportions"]) == TYPES
    assert correlation(spots, TYPES) > 0.97


def test_listed_types_that_the_slide_lacks_get_next_to_nothing(spots):
    absent = {f"absent {at}": GENES[at : at + 5] for at in (100, 120, 140)}
    cf.tl.snmf_deconvolve(spots, markers=MARKERS | absent)
    assert spots.obsm["snmf_proportions"][list(absent)].sum(axis=1).mean() < 0.03
    assert correlation(spots, TYPES) > 0.97


def test_a_foreign_reference_is_adapted_to_the_slide(spots):
    cells, rng = planted_cells(800), np.random.default_rng(0)
    foreign = signatures() * rng.lognormal(0, 1.2, 160) * rng.lognormal(0, 0.5, (4, 160))
    cells.X = rng.poisson(400 * (foreign / foreign.sum(axis=1, keepdims=True))[cells.obs["truth"].cat.codes])
    cf.tl.snmf_deconvolve(spots, **reference(cells))
    assert np.corrcoef(spots.varm["snmf_loadings"].T, signatures())[:4, 4:].diagonal().min() > 0.95


def test_a_reference_gives_shares_of_cells(spots, device):
    sizes, rng = np.array([100, 200, 400, 800]), np.random.default_rng(0)
    spots.X = rng.poisson(10 * (spots.obsm["truth"].to_numpy() * sizes) @ signatures())
    cells = planted_cells(400)
    cells.X = rng.poisson((sizes[:, None] * signatures())[cells.obs["truth"].cat.codes])
    cf.tl.snmf_deconvolve(spots, device=device, **reference(cells))
    assert error(spots) < 0.025
    assert_allclose(spots.varm["snmf_loadings"].sum(), sizes, rtol=0.1)


def test_platform_effects_are_learned(spots):
    rates = np.random.default_rng(1).uniform(0.1, 1, spots.n_vars)
    cf.tl.snmf_deconvolve(spots, **reference(thinned(planted_cells(800), rates)))
    assert error(spots) < 0.04
    assert np.corrcoef(spots.varm["snmf_loadings"]["A"], signatures()[0])[0, 1] > 0.98


@pytest.mark.parametrize("remedy", [{"n_components": 4}, {"markers": {"D": MARKERS["D"]}}])
def test_a_type_that_the_reference_lacks(spots, remedy, device):
    cells = planted_cells(400)
    cf.tl.snmf_deconvolve(spots, device=device, **remedy, **reference(cells[cells.obs["truth"] != "D"]))
    assert list(spots.obsm["snmf_proportions"])[:3] == TYPES[:3]
    spots.obsm["snmf_proportions"].columns = TYPES
    assert correlation(spots, TYPES) > 0.95
    assert error(spots) < 0.08


def test_a_free_factor_takes_little_where_nothing_is_missing(spots):
    cf.tl.snmf_deconvolve(spots, 5, **reference())
    assert spots.obsm["snmf_proportions"]["factor_1"].mean() < 0.03


@pytest.mark.parametrize("mode", ["free", "markers", "reference"])
def test_a_sections_depth_and_batch_are_no_type(mode, device):
    second = thinned(planted_spots(seed=1), np.random.default_rng(0).uniform(0.05, 0.6, 160))
    slides = ad.concat([planted_spots(), second], label="slide", index_unique="-")
    options = {"free": {"n_components": 4}, "markers": {"markers": MARKERS}, "reference": reference()}[mode]
    cf.tl.snmf_deconvolve(slides, library_key="slide", device=device, **options)
    assert correlation(slides) > 0.95
    means = slides.obsm["snmf_proportions"].groupby(slides.obs["slide"], observed=True).mean()
    assert np.ptp(means.to_numpy(), axis=0).max() < 0.08


def test_tau_follows_the_data_and_helps_sparse_spots():
    faint = thinned(planted_spots(30), 0.02)
    alone = cf.tl.snmf_deconvolve(faint, tau=1, copy=True, **reference())
    cf.tl.snmf_deconvolve(faint, **reference())
    assert faint.uns["snmf"]["params"]["tau"] < 0.3
    assert error(faint) < 0.7 * error(alone)
    shuffled = planted_spots(30)
    shuffled.obsm["spatial"] = np.random.default_rng(0).permutation(shuffled.obsm["spatial"])
    cf.tl.snmf_deconvolve(shuffled, 4)
    assert shuffled.uns["snmf"]["params"]["tau"] > 0.9


@pytest.mark.parametrize("layout", ["hexagonal", "irregular", "3-D", "tiny unit", "graph", "mixing matrix"])
def test_any_layout_lends_strength(layout):
    faint, rng, options = thinned(planted_spots(24), 0.02), np.random.default_rng(0), {}
    alone = error(cf.tl.snmf_deconvolve(faint, tau=1, copy=True, **reference()))
    x, y = faint.obsm["spatial"].T
    faint.obsm["spatial"] = {
        "hexagonal": np.column_stack([x + y % 2 / 2, y * 0.866]),
        "irregular": np.column_stack([x, y]) + rng.uniform(0, 1, (len(x), 2)),
        "3-D": np.column_stack([x // 2, y, x % 2]).astype(int),
    }.get(layout, np.column_stack([x, y]) * 1e-6)
    if layout == "graph":
        faint.obsp["spatial_connectivities"] = kneighbors_graph(faint.obsm.pop("spatial"), 6)
        options = {"mixing_key": "spatial"}
    if layout == "mixing matrix":
        cf.pp.spatial_mixing_matrix(faint, tau=0.15)
        options = {"mixing_key": "spatial_mixing"}
    cf.tl.snmf_deconvolve(faint, **options, **reference())
    assert error(faint) < 0.8 * alone


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Pass n_components"),
        ({"n_components": 2, "markers": MARKERS}, "fewer than the 4 named"),
        ({"n_components": 4, "tau": "best"}, "tau must be"),
        ({"n_components": 4, "loss": "huber"}, "gamma_poisson"),
        ({"n_components": 4, "shares": "mass"}, "'cells' or 'rna'"),
        ({"markers": MARKERS, "shares": "cells"}, "needs the cells' sizes"),
        ({"markers": MARKERS, "flavor": "paper"}, "neither markers"),
    ],
)
def test_bad_requests(spots, options, message):
    with pytest.raises(ValueError, match=message):
        cf.tl.snmf_deconvolve(spots, **options)


def test_an_unusable_reference(spots):
    cells = planted_cells()
    cells.var_names = [name if at < 5 else f"x{name}" for at, name in enumerate(cells.var_names)]
    with pytest.raises(ValueError, match="shares only 5 genes"):
        cf.tl.snmf_deconvolve(spots, **reference(cells))


@pytest.mark.parametrize("mode", ["free", "markers", "reference"])
def test_sparse_bins_beyond_the_sketch(mode, monkeypatch):
    monkeypatch.setattr("cellfactor.methods.deconvolution._free._MOST_SPOTS", 5000)
    bins = thinned(planted_spots(76), 0.01)
    cf.tl.snmf_deconvolve(bins, **{"free": {"n_components": 4}, "markers": {"markers": MARKERS}}.get(mode, reference()))
    assert correlation(bins, None if mode == "free" else TYPES) > 0.9
