"""Results are read by name, take no slot that is the user's, and record what was used."""

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from planted import MARKERS, TYPES, planted_cells, planted_spots, slot_names, snapshot

import cellfactor as cf


def drawn(slide, name):
    panel = cf.pl.spatial_proportions(slide, types=name, vmax=1, show=False)
    plt.close()
    return np.concatenate([own.collections[0].get_facecolors() for own in np.atleast_1d(panel)])


def test_sorted_tables_are_read_by_name(spots):
    cf.tl.snmf_deconvolve(spots, 4)
    shuffled = spots.copy()
    shuffled.obsm["snmf_proportions"] = spots.obsm["snmf_proportions"].iloc[:, ::-1].assign(mine=7.0)
    shuffled.varm["snmf_loadings"] = spots.varm["snmf_loadings"].iloc[:, [1, 2, 3, 0]]
    assert_array_equal(drawn(shuffled, "factor_1"), drawn(spots, "factor_1"))
    assert_array_equal(cf.get.as_anndata(shuffled).X, spots.obsm["snmf_proportions"])
    pd.testing.assert_frame_equal(cf.get.top_genes(shuffled), cf.get.top_genes(spots))
    cf.tl.name_factors(shuffled, MARKERS)
    assert (shuffled.obsm["snmf_proportions"][TYPES].corrwith(spots.obsm["truth"]) > 0.95).all()
    assert (shuffled.obsm["snmf_proportions"]["mine"] == 7).all()


def joined(second_markers, **options):
    slides = {
        name: cf.tl.snmf_deconvolve(planted_spots(), markers=markers, copy=True)
        for name, markers in {"one": MARKERS, "two": second_markers}.items()
    }
    return ad.concat(slides, label="slide", index_unique="-", uns_merge="first", **options)


def test_joined_fits_are_read_by_name():
    slides = joined(dict(reversed(MARKERS.items())))
    scores = cf.get.as_anndata(slides).to_df()
    assert (scores.corrwith(slides.obsm["truth"]) > 0.95).all()
    assert set(cf.get.top_genes(slides, n_genes=1)["gene"]) <= set(slides.var_names[:80])


@pytest.mark.parametrize(("join", "message"), [("inner", "no column for 'D'"), ("outer", "missing values")])
def test_joined_fits_of_other_types_are_refused(join, message):
    with pytest.raises(ValueError, match=message):
        cf.get.as_anndata(joined({name: MARKERS[name] for name in "ABC"}, join=join))


def test_the_users_markers_stay_in_uns(cells):
    cells.uns["markers"] = markers = dict(zip(["types", "NK/T", "C", "D"], MARKERS.values(), strict=True))
    for _ in range(2):
        cf.pp.marker_matrix(cells, cells.uns["markers"])
    assert cells.uns["markers"] == markers
    cf.tl.annotate_anmf(cells, "markers")
    assert list(cells.uns["anmf"]["factors"]) == list(markers)


WRITERS = {
    "anmf": lambda adata, key: cf.tl.annotate_anmf(adata, MARKERS, key_added=key),
    "gpnmf": lambda adata, key: cf.tl.gpnmf(adata, 4, key_added=key),
    "snmf": lambda adata, key: cf.tl.snmf_deconvolve(adata, 4, key_added=key),
    "rank": lambda adata, key: cf.tl.select_rank(adata, [4], key_added=key),
    "graph": lambda adata, key: cf.pp.mutual_knn_graph(adata, key_added=key),
    "mixing": lambda adata, key: cf.pp.spatial_mixing_matrix(adata, key_added=key),
    "project": lambda adata, key: cf.tl.project(adata, cf.tl.gpnmf(planted_cells(), 4, copy=True), key_added=key),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_an_entry_that_we_did_not_write_is_never_lost(spots, writer):
    spots.uns["spatial"] = {"slide": {"images": {"hires": np.zeros((3, 3))}}}
    before = snapshot(spots)
    with pytest.raises(ValueError, match=r"would replace.*uns\['spatial'\].*another key_added"):
        WRITERS[writer](spots, "spatial")
    assert snapshot(spots) == before
    WRITERS[writer](spots, "ours")
    once = snapshot(spots)
    WRITERS[writer](spots, "ours")
    assert snapshot(spots) == once


def test_nor_is_a_column_or_an_embedding(cells):
    cells.obsm["X_scvi"] = np.ones((cells.n_obs, 2))
    for writer, key in [("anmf", "truth"), ("gpnmf", "scvi")]:
        with pytest.raises(ValueError, match="would replace obs"):
            WRITERS[writer](cells, key)
    cells.uns["truth_colors"] = ["red"] * 4
    WRITERS["gpnmf"](cells, "truth")
    with pytest.raises(ValueError, match=r"would replace obs\['truth'\]"):
        WRITERS["anmf"](cells, "truth")
    assert list(cells.obs["truth"].cat.categories) == TYPES and "truth_colors" in cells.uns


@pytest.mark.parametrize("first", ["anmf", "gpnmf", "snmf"])
@pytest.mark.parametrize("second", ["anmf", "gpnmf", "snmf"])
@pytest.mark.parametrize("concatenated", [False, True])
def test_another_tool_under_the_same_key_leaves_nothing_behind(spots, first, second, concatenated):
    fresh = spots.copy()
    WRITERS[first](spots, "fit")
    spots = ad.concat([spots[:98], spots[98:]]) if concatenated else spots
    for adata in (spots, fresh):
        WRITERS[second](adata, "fit")
    assert list(map(set, slot_names(spots))) == list(map(set, slot_names(fresh)))


def test_scores_pair_rows_by_their_index(cells):
    cf.tl.annotate_anmf(cells, MARKERS)
    truth, shuffled = cells.obs["truth"], cells.obs.sample(frac=1, random_state=0)
    assert cf.metrics.annotation_scores(truth, shuffled["anmf"])["accuracy"] == 1
    assert cf.metrics.annotation_scores(truth[:50], shuffled["anmf"])["accuracy"] == 1
    assert cf.metrics.clustering_scores(truth, shuffled["anmf"])["ari"] == 1
    assert cf.metrics.match_clusters(truth, shuffled["anmf"]) == dict(zip(TYPES, TYPES, strict=True))
    guess = truth.where(np.arange(len(truth)) % 2 == 0)
    assert cf.metrics.calibration_error(truth, guess[::-1], guess.notna().sample(frac=1, random_state=0)) == 0
    shares = pd.get_dummies(truth).astype(float)
    assert cf.metrics.proportion_scores(shares, shares.loc[shuffled.index])["rmse"] == 0
    with pytest.raises(ValueError, match="lacks or repeats"):
        cf.metrics.annotation_scores(truth[:100], truth[50:150])


@pytest.mark.parametrize("kind", ["label", "reference"])
def test_a_weight_of_zero_leaves_its_evidence_out(cells, kind):
    cells.obs["wrong"] = cells.obs["labels"].cat.rename_categories(TYPES[::-1]).cat.reorder_categories(TYPES)
    evidence = {"labels_key": "wrong"} if kind == "label" else {"reference": cells, "reference_labels_key": "wrong"}
    found = cf.tl.annotate_anmf(cells, MARKERS, **evidence, **{f"{kind}_weight": 0}, copy=True)
    cf.tl.annotate_anmf(cells, MARKERS)
    assert list(found.obs["anmf"]) == list(cells.obs["anmf"])
    assert_array_equal(found.obsm["X_anmf"], cells.obsm["X_anmf"])


@pytest.mark.parametrize("flavor", ["default", "paper"])
@pytest.mark.parametrize("key", ["anmf", "gpnmf"])
def test_n_neighbors_is_obeyed_and_recorded(cells, key, flavor):
    def fit(n_neighbors):
        tool, first = (cf.tl.annotate_anmf, MARKERS) if key == "anmf" else (cf.tl.gpnmf, 4)
        fitted = tool(cells, first, flavor=flavor, n_neighbors=n_neighbors, copy=True)
        return int(fitted.uns[key]["params"]["n_neighbors"]), fitted.obsm[f"X_{key}"]

    cells.X = np.random.default_rng(0).binomial(cells.X.toarray().astype(int), 0.05)  # so that neighbours matter
    used, scores = fit(None)
    assert_array_equal(fit(used)[1], scores)
    (many, wide), (most, widest) = fit(100), fit(1000)
    assert (many, most) == (100, cells.n_obs - 1)
    assert not np.array_equal(wide, widest)
