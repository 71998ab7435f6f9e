"""Batch correction takes out what shared populations show to be batch, and no more."""

import anndata as ad
import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted import MARKERS, neighbours, planted_cells
from sklearn.neighbors import KNeighborsClassifier

import cellfactor as cf


def agreement(adata, column, among=slice(None)):
    values = adata.obs[column].to_numpy()
    return (values[neighbours(adata)] == values[:, None])[among].mean()


def batched(n=600, seed=0, n_batches=2):
    """Each batch but the first captures each gene at a rate of its own."""
    cells, rates = planted_cells(n, seed), np.random.default_rng(0).uniform(0.05, 1, (n_batches, 160))
    cells.obs["batch"], rates[0] = np.arange(n) % n_batches, 1
    cells.X = np.random.default_rng(seed).binomial(cells.X.toarray().astype(int), rates[cells.obs["batch"]])
    return cells


@pytest.mark.parametrize("sketch", [5000, 100])
def test_batch_key_keeps_batch_out(device, sketch, monkeypatch):
    monkeypatch.setattr("cellfactor.geometry._sketch.SKETCH_SIZE", sketch)
    cells = batched()
    assert agreement(cf.tl.gpnmf(cells, 8, copy=True), "batch") > 0.85
    cf.tl.gpnmf(cells, 8, batch_key="batch", device=device)
    assert agreement(cells, "batch") < 0.65
    assert agreement(cells, "truth") > 0.98


def test_a_type_that_one_batch_alone_has_stays_apart():
    cells = batched(800)
    cells = cells[cells.obs["truth"].to_numpy() != np.where(cells.obs["batch"], "A", "B")].copy()
    cf.tl.gpnmf(cells, 8, batch_key="batch")
    assert agreement(cells, "truth") > 0.98
    assert agreement(cells, "batch", cells.obs["truth"].isin(["C", "D"])) < 0.7


@pytest.mark.parametrize("samples", ["ABBB", "ABCD", "AABB"])
def test_sorted_samples_are_left_as_they_are(cells, samples):
    cells.obs["sample"] = np.array(list(samples))[cells.obs["truth"].cat.codes]
    cf.tl.gpnmf(cells, 4, batch_key="sample")
    assert_allclose(cells.obsm["X_gpnmf"], cf.tl.gpnmf(cells, 4, copy=True).obsm["X_gpnmf"], atol=0.05)
    cf.tl.annotate_anmf(cells, MARKERS, batch_key="sample")
    assert (cells.obs["anmf"].astype(str) == cells.obs["truth"].astype(str)).mean() > 0.98


def test_several_columns_and_a_batch_of_one_cell(tmp_path):
    cells = batched(900, n_batches=4)
    cells.obs["study"], cells.obs["donor"] = np.divmod(cells.obs["batch"], 2)
    cells.obs.loc["cell0", "donor"] = 7
    cf.tl.gpnmf(cells, 8, batch_key=["study", "donor"])
    assert agreement(cells, "batch") < 0.4
    cells.write_h5ad(tmp_path / "fit.h5ad")
    cf.tl.project(cells, ad.read_h5ad(tmp_path / "fit.h5ad"))
    assert list(cells.uns["gpnmf"]["params"]["batch_key"]) == ["study", "donor"]
    assert agreement(cells, "batch") < 0.4


@pytest.mark.parametrize("company", ["one type", "one cell", "other names"])
def test_a_projected_cell_lands_in_the_same_place_in_any_company(company):
    fitted, new = cf.tl.gpnmf(batched(), 6, batch_key="batch", copy=True), batched(seed=1)
    together = cf.tl.project(new, fitted, copy=True).obsm["X_gpnmf"]
    rows = {"one type": new.obs["truth"] == "A", "one cell": new.obs_names == "cell1"}.get(company, slice(None))
    new.obs["batch"] = 1 - new.obs["batch"]
    alone = cf.tl.project(new[rows], fitted, copy=True).obsm["X_gpnmf"]
    assert np.linalg.norm(alone - together[rows]) < 0.03 * np.linalg.norm(alone)


def test_a_new_batch_is_aligned_to_the_fit(device):
    cells = batched()
    fitted, new = (cells[cells.obs["batch"] == batch].copy() for batch in (0, 1))
    cf.tl.gpnmf(fitted, 6)
    vote = KNeighborsClassifier().fit(fitted.obsm["X_gpnmf"], fitted.obs["truth"])
    cf.tl.project(new, fitted, batch_key="batch", device=device)
    assert vote.score(new.obsm["X_gpnmf"], new.obs["truth"]) > 0.98
    assert vote.kneighbors(new.obsm["X_gpnmf"])[0].mean() < 1.5 * vote.kneighbors()[0].mean()
