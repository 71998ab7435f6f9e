import anndata as ad
import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import MARKERS, planted_cells, planted_spots, slot_names, snapshot

import cellfactor as cf

FITS = {
    "annotation": (planted_cells, "X_anmf", lambda adata: cf.tl.annotate_anmf(adata, MARKERS)),
    "embedding": (planted_cells, "X_gpnmf", lambda adata: cf.tl.gpnmf(adata, 4)),
    "paper embedding": (planted_cells, "X_gpnmf", lambda adata: cf.tl.gpnmf(adata, 4, flavor="paper")),
    "free": (planted_spots, "snmf_proportions", lambda adata: cf.tl.snmf_deconvolve(adata, 4)),
    "paper spots": (
        planted_spots,
        "snmf_proportions",
        lambda a: cf.tl.snmf_deconvolve(a, 4, flavor="paper", n_starts=1),
    ),
    "reference": (
        planted_spots,
        "snmf_proportions",
        lambda adata: cf.tl.snmf_deconvolve(adata, 5, reference=planted_cells(), reference_labels_key="truth"),
    ),
}


@pytest.fixture(params=FITS)
def case(request):
    make, slot, fit = FITS[request.param]
    fitted = make()
    fit(fitted)
    return make(), fitted, slot


def distance(found, expected, slot):
    expected = np.asarray(expected.obsm[slot])
    return np.linalg.norm(np.asarray(found.obsm[slot])[:, : expected.shape[1]] - expected) / np.linalg.norm(expected)


def test_the_fitted_data_gives_back_the_fit_in_the_same_slots(case, device):
    fresh, fitted, slot = case
    cf.tl.project(fresh, fitted, device=device)
    assert distance(fresh, fitted, slot) < 0.1
    for found, expected in zip(slot_names(fresh), slot_names(fitted), strict=True):
        assert set(found) - {"snmf_errors"} == set(expected) - {"anmf_markers", "snmf_errors"}


def test_a_saved_fit_on_genes_in_another_order_and_case(case, tmp_path):
    fresh, fitted, slot = case
    expected = cf.tl.project(fresh, fitted, copy=True)
    fitted[:3, :3].copy().write_h5ad(tmp_path / "fit.h5ad")
    fresh = fresh[:, ::-1].copy()
    fresh.var_names = fresh.var_names.str.lower()
    cf.tl.project(fresh, ad.read_h5ad(tmp_path / "fit.h5ad"))
    assert_allclose(fresh.obsm[slot], expected.obsm[slot], atol=2e-3)
    fresh.write_h5ad(tmp_path / "projected.h5ad")


def test_missing_genes_are_not_read_as_zeros(case):
    fresh, fitted, slot = case
    kept = np.ones(fresh.n_vars, bool)
    kept[2:16] = False  # most of one type's own genes, and of its markers
    with pytest.warns(UserWarning, match="14 of the fit's 160 genes"):
        without = cf.tl.project(fresh[:, kept], fitted, copy=True)
    fresh.X = fresh.X.multiply(kept).tocsr()
    assert distance(without, fitted, slot) < 0.75 * distance(cf.tl.project(fresh, fitted, copy=True), fitted, slot)


def test_too_few_shared_genes(case):
    fresh, fitted, _ = case
    fresh = fresh[:, :20].copy()
    before = snapshot(fresh)
    with pytest.raises(ValueError, match="only 20 of the fit's 160 genes"):
        cf.tl.project(fresh, fitted)
    assert snapshot(fresh) == before


@pytest.mark.parametrize("flavor", ["default", "paper"])
def test_new_cells_get_their_types(flavor):
    fitted, new = cf.tl.annotate_anmf(planted_cells(), MARKERS, flavor=flavor, copy=True), planted_cells(seed=5)
    cf.tl.project(new, fitted)
    assert (new.obs["anmf"].astype(str) == new.obs["truth"].astype(str)).mean() > 0.97


def test_a_cells_place_does_not_depend_on_its_company():
    fitted, new = cf.tl.gpnmf(planted_cells(), 4, copy=True), planted_cells(seed=5)
    together, alone = (cf.tl.project(cells, fitted, tol=1e-7, copy=True).obsm["X_gpnmf"] for cells in (new, new[:1]))
    assert_allclose(alone, together[:1], atol=0.02)


def test_which_fit_and_which_format(cells):
    with pytest.raises(KeyError, match="No cellfactor fit"):
        cf.tl.project(cells, cells)
    cf.tl.gpnmf(cells, 4)
    cf.tl.annotate_anmf(cells, MARKERS)
    with pytest.raises(ValueError, match="several fits"):
        cf.tl.project(cells, cells)
    cells.uns["anmf"]["format_version"] = 99
    with pytest.raises(ValueError, match="newer cellfactor"):
        cf.tl.project(cells, cells, key="anmf")
