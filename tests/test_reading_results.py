"""Top genes, naming factors afterwards, and scores of proportions."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc

import cellfactor as cf


@pytest.fixture(scope="module")
def simulated():
    slide, cells = cf.datasets.simulate_spots(400, n_types=4, n_reference_cells=400, platform_effect=0.7)
    slide.X = slide.X.multiply(np.arange(400)[:, None] > 0).tocsr()  # one empty spot
    cf.tl.snmf_deconvolve(slide, 4)
    return slide, cells


@pytest.fixture
def slide(simulated):
    return simulated[0].copy()


def true_types(slide):
    """The type that each factor follows across the spots."""
    truth = slide.obsm["true_proportions"]
    return [truth.corrwith(column).idxmax() for _, column in slide.obsm["snmf_proportions"].items()]


def test_top_genes_are_the_planted_markers(slide):
    table = cf.get.top_genes(slide, n_genes=3)
    assert list(table) == ["factor", "gene", "rank", "loading", "specificity", "score"]
    assert list(table["rank"]) == [1, 2, 3] * 4
    for (factor, rows), kind in zip(table.groupby("factor", observed=True), true_types(slide), strict=True):
        assert set(rows["gene"]) <= set(slide.uns["marker_genes"][kind])
        np.testing.assert_array_equal(rows["loading"], slide.varm["snmf_loadings"].loc[rows["gene"], factor])
    assert table["specificity"].between(0.5, 1).all()


def test_top_genes_ignore_the_scale_of_a_factor(slide):
    before = cf.get.top_genes(slide)
    slide.varm["snmf_loadings"]["factor_1"] *= 64
    pd.testing.assert_frame_equal(cf.get.top_genes(slide).drop(columns="loading"), before.drop(columns="loading"))


def test_top_genes_find_the_fit_of_any_tool():
    cells = cf.datasets.simulate_spots(200, cells_per_spot=1, counts_per_cell=500)
    with pytest.raises(KeyError, match="cf.tl"):
        cf.get.top_genes(cells)
    cf.tl.annotate_anmf(cells, cells.uns["marker_genes"])
    assert all(
        row.gene in cells.uns["marker_genes"][row.factor] for row in cf.get.top_genes(cells, n_genes=2).itertuples()
    )
    cf.tl.gpnmf(cells, 4)
    with pytest.raises(ValueError, match=r"\['anmf', 'gpnmf'\]"):
        cf.get.top_genes(cells)
    assert (cf.get.top_genes(cells, "gpnmf", n_genes=1000)["loading"] > 0).all()
    with pytest.raises(ValueError, match="n_genes"):
        cf.get.top_genes(cells, "gpnmf", n_genes=0)


@pytest.mark.parametrize("kinds", ["markers", "reference", "logged reference", "markers and reference"])
def test_factors_get_their_true_names(slide, simulated, kinds):
    cells = sc.pp.log1p(simulated[1], copy=True) if "logged" in kinds else simulated[1]
    evidence = {"reference": cells, "reference_labels_key": "cell_type"} if "reference" in kinds else {}
    slide.X = None
    named = cf.tl.name_factors(slide, slide.uns["marker_genes"] if "markers" in kinds else None, **evidence, copy=True)
    assert list(named.obsm["snmf_proportions"]) == true_types(slide)
    assert list(named.uns["snmf"]["match_scores"].idxmax(axis=1)) == true_types(slide)
    assert slide.uns["snmf"]["factors"][0] == "factor_1"


def test_every_slot_is_renamed_and_can_be_saved(slide, tmp_path):
    slide.uns["snmf_colors"] = ["red", "green", "blue", "gold", "grey"]
    before, names = slide.copy(), [name.replace("_", "/") for name in true_types(slide)]
    cf.tl.name_factors(slide, {name.replace("_", "/"): genes for name, genes in slide.uns["marker_genes"].items()})
    slide.write_h5ad(tmp_path / "named.h5ad")
    after = ad.read_h5ad(tmp_path / "named.h5ad")
    assert list(after.uns["snmf"]["factors"]) == list(after.uns["snmf"]["match_scores"].index) == names
    assert list(after.obsm["snmf_proportions"]) == list(after.varm["snmf_loadings"]) == true_types(before)
    assert list(after.obs["snmf"]) == ["Unknown", *np.take(names, before.obsm["snmf_proportions"].values.argmax(1))[1:]]
    assert list(after.uns["snmf_colors"]) == list(before.uns["snmf_colors"])
    np.testing.assert_array_equal(after.obs["snmf"].cat.codes, before.obs["snmf"].cat.codes)
    np.testing.assert_array_equal(after.obsm["snmf_proportions"], before.obsm["snmf_proportions"])
    np.testing.assert_equal(slide.uns["snmf"]["model"], before.uns["snmf"]["model"])


def test_unmatched_factors_keep_their_names(slide):
    expected = [kind if kind == "type_0" else f"factor_{at + 1}" for at, kind in enumerate(true_types(slide))]
    background = list(slide.var_names[-30:])
    with pytest.warns(UserWarning, match="No factor matches"):
        cf.tl.name_factors(slide, {"none": background})
    cf.tl.name_factors(slide, {"type_0": slide.uns["marker_genes"]["type_0"], "none": background})
    assert list(slide.uns["snmf"]["factors"]) == expected


def test_two_factors_of_one_type_get_different_names(slide):
    first, second = true_types(slide)[:2]
    slide.varm["snmf_loadings"]["factor_2"] = slide.varm["snmf_loadings"]["factor_1"]
    markers = {"T": slide.uns["marker_genes"][first], "T_2": slide.uns["marker_genes"][second]}
    for _ in range(2):
        cf.tl.name_factors(slide, markers)
        assert list(slide.uns["snmf"]["factors"][:2]) == ["T", "T_3"]


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
def test_naming_a_view_by_symbols_spares_its_parent(slide):
    slide.var["symbol"] = slide.var_names.str.upper()
    slide.var_names = [f"ENSG{at:011}" for at in range(slide.n_vars)]
    view = slide[:100]
    with pytest.raises(ValueError, match="Pass markers"):
        cf.tl.name_factors(view)
    assert view.is_view
    cf.tl.name_factors(view, slide.uns["marker_genes"])
    assert list(view.uns["snmf"]["factors"]) == true_types(slide)
    assert slide.uns["snmf"]["factors"][0] == "factor_1"


def test_proportion_scores_follow_their_definitions():
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.ones(3), 51)
    found = 0.7 * truth + 0.3 * rng.dirichlet(np.ones(3), 51)
    middle = (truth + found) / 2
    expected = {
        "r": np.mean([np.corrcoef(truth[:, at], found[:, at])[0, 1] for at in range(3)]),
        "rmse": np.median(np.linalg.norm(truth - found, axis=1)) / np.sqrt(3),
        "jsd": np.median((truth * np.log2(truth / middle) + found * np.log2(found / middle)).sum(axis=1) / 2),
    }
    assert cf.metrics.proportion_scores(truth, found[:, [2, 0, 1]]) == pytest.approx(expected)
    assert cf.metrics.proportion_scores(pd.DataFrame(10 * truth), pd.DataFrame(found[:, ::-1])) == pytest.approx(
        expected
    )


def test_names_come_before_correlation():
    truth = pd.DataFrame({"NK/T": [1, 0], "B": [0, 1]})
    swapped = pd.DataFrame({"nk_t": [0, 1], "factor_1": [1, 0]})
    assert cf.metrics.proportion_scores(truth, swapped) == pytest.approx({"r": -1, "rmse": 1, "jsd": 1})


def test_columns_left_over_count_against_the_fit():
    truth = np.eye(2)
    assert cf.metrics.proportion_scores(truth, [[1, 0, 1], [0, 1, 1]])["rmse"] == pytest.approx(np.sqrt(0.5 / 3))
    assert cf.metrics.proportion_scores(truth, [[1], [1]])["r"] == 0


@pytest.mark.parametrize(
    ("found", "message"),
    [
        ([1, 0], "spots by types"),
        ([[1, 0]], "same spots"),
        ([[1, np.nan], [0, 1]], "missing"),
        (pd.DataFrame(np.eye(2), index=["b", "c"]), "lacks or repeats"),
    ],
)
def test_unusable_proportions_are_refused(found, message):
    with pytest.raises(ValueError, match=message):
        cf.metrics.proportion_scores(pd.DataFrame(np.eye(2), index=["a", "b"]), found)
