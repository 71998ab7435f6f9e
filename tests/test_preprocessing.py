import anndata as ad
import equations
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import MARKERS, planted_spots, snapshot

import cellfactor as cf


def test_marker_matrix(cells):
    table = pd.DataFrame(
        {
            "cell_type": ["NK/T", "NK/T", "NK/T", "B", "B", "Gone"],
            "gene": [" g001", "G002", "G020", "G020", "ABSENT", "LOST"],
            "weight": [1, 1, -1, 1, 1, 1],
        }
    )
    with pytest.warns(UserWarning, match="ABSENT.*Gone") as caught:
        cf.pp.marker_matrix(cells, table)
    assert [warning.filename for warning in caught] == [__file__]
    stored = cells.varm["markers"].stack()
    expected = {("G001", "NK_T"): 1, ("G002", "NK_T"): 1, ("G020", "NK_T"): -1, ("G020", "B"): 1}
    assert stored[stored != 0].to_dict() == expected
    assert list(cells.uns["markers"]["missing_markers"]) == ["ABSENT", "LOST"]
    assert list(cells.uns["markers"]["dropped_types"]) == ["Gone"]
    cf.tl.annotate_anmf(cells, "markers")
    assert list(cells.uns["anmf"]["factors"]) == ["NK/T", "B"]


def test_stored_markers_give_the_same_fit(cells):
    cf.pp.marker_matrix(cells, MARKERS)
    by_key, direct = (cf.tl.annotate_anmf(cells, markers, copy=True) for markers in ("markers", MARKERS))
    assert_array_equal(by_key.obsm["X_anmf"], direct.obsm["X_anmf"])


@pytest.mark.parametrize("mutual", [True, False])
@pytest.mark.parametrize(("use_rep", "count"), [("X", 10), ("points", 5), ("points", 100), ("points", 1000)])
def test_graph_matches_brute_force(cells, device, mutual, use_rep, count):
    rng = np.random.default_rng(0)
    cells.obsm["points"] = rng.normal(50, 1, (cells.n_obs, 7))
    cells.X.data *= rng.uniform(0.9, 1.1, cells.X.nnz).astype(np.float32)  # whole numbers would tie
    cf.pp.mutual_knn_graph(cells, n_neighbors=count, use_rep=use_rep, mutual=mutual, device=device)
    points = cells.X.toarray() if use_rep == "X" else cells.obsm["points"]
    expected = equations.knn_graph(points, min(count, cells.n_obs - 1), mutual)
    assert_allclose(cells.obsp["mutual_knn_connectivities"].toarray(), expected, atol=1e-4)


def test_a_stored_graph_is_used_only_when_asked_for(cells):
    plain = cf.tl.gpnmf(cells, 4, copy=True).obsm["X_gpnmf"]
    cells.obsm["noise"] = np.random.default_rng(0).normal(size=(cells.n_obs, 3))
    cf.pp.mutual_knn_graph(cells, use_rep="noise")
    assert_array_equal(cf.tl.gpnmf(cells, 4, copy=True).obsm["X_gpnmf"], plain)
    assert not np.allclose(cf.tl.gpnmf(cells, 4, neighbors_key="mutual_knn", copy=True).obsm["X_gpnmf"], plain)


@pytest.mark.parametrize("tau", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("n_axes", [2, 3])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e5])
def test_mixing_matches_the_dense_formula_in_any_unit(spots, tau, n_axes, unit):
    positions = np.random.default_rng(0).uniform(0, 14, (spots.n_obs, n_axes))
    spots.obsm["spatial"] = (positions + 1000) * unit
    cf.pp.spatial_mixing_matrix(spots, tau=tau)
    assert_allclose(spots.obsp["spatial_mixing"].toarray(), equations.mixing_matrix(positions, tau), atol=2e-4)


def two_slides():
    return ad.concat({"one": planted_spots(), "two": planted_spots(seed=1)}, label="slide", index_unique="-")


def test_sections_never_mix():
    slides = two_slides()
    cf.pp.spatial_mixing_matrix(slides, library_key="slide")
    one = equations.mixing_matrix(planted_spots().obsm["spatial"], 0.5)
    assert_allclose(slides.obsp["spatial_mixing"].toarray(), np.kron(np.eye(2), one), atol=1e-5)


def test_several_slides_need_library_key():
    slides = two_slides()
    with pytest.raises(ValueError, match="repeat.*library_key='slide'"):
        cf.pp.spatial_mixing_matrix(slides)
    slides.obsm["spatial"][slides.obs["slide"] == "two"] += 0.3
    slides.uns["spatial"] = {"one": {}, "two": {}}
    with pytest.raises(ValueError, match="2 slides.*library_key='slide'"):
        cf.tl.snmf_deconvolve(slides, 4)
    one = cf.pp.spatial_mixing_matrix(slides[slides.obs["slide"] == "one"], copy=True)
    assert one.obsp["spatial_mixing"].diagonal().mean() == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("tau", "message"), [(0, "above 0"), (1.5, "at most 1"), (1e-3, "few"), (0.99, "one position")]
)
def test_a_tau_out_of_reach_is_refused(spots, tau, message):
    spots.obsm["spatial"][:8] = spots.obsm["spatial"][8:16]
    before = snapshot(spots)
    with pytest.raises(ValueError, match=message):
        cf.pp.spatial_mixing_matrix(spots, tau=tau)
    assert snapshot(spots) == before
