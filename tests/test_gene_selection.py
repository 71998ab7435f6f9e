"""The defaults on data with far more genes than they select, most of which tell nothing."""

import numpy as np
import pytest
from planted import GENES, MARKERS, planted_cells, planted_spots, with_background
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import cellfactor as cf

TELLING = GENES[:80]


def assert_chose_the_telling_genes(adata, key):
    used = adata.var[f"{key}_used"]
    assert used.mean() < 0.45
    assert used[TELLING].mean() > (0.6 if key == "anmf" else 0.9)


def evidence(kind):
    reference = {"reference": with_background(planted_cells(seed=1)), "reference_labels_key": "truth"}
    return {"markers": {"markers": MARKERS}, "labels": {"labels_key": "labels"}, "reference": reference}[kind]


@pytest.mark.parametrize("kind", ["markers", "labels", "reference"])
def test_annotation(kind):
    cells = with_background(planted_cells())
    cf.tl.annotate_anmf(cells, **evidence(kind))
    assert_chose_the_telling_genes(cells, "anmf")
    assert (cells.obs["anmf"].astype(str) == cells.obs["truth"].astype(str)).mean() > 0.97


def test_embedding():
    cells = with_background(planted_cells())
    cf.tl.gpnmf(cells, 6)
    assert_chose_the_telling_genes(cells, "gpnmf")
    clusters = KMeans(4, n_init=5, random_state=0).fit_predict(cells.obsm["X_gpnmf"])
    assert adjusted_rand_score(cells.obs["truth"], clusters) > 0.95


@pytest.mark.parametrize("kind", ["free", "markers", "reference"])
def test_deconvolution(kind):
    spots = with_background(planted_spots())
    cf.tl.snmf_deconvolve(spots, **{"n_components": 4} if kind == "free" else evidence(kind))
    assert_chose_the_telling_genes(spots, "snmf")
    assert cf.metrics.proportion_scores(spots.obsm["truth"], spots.obsm["snmf_proportions"])["r"] > 0.95
    assert np.isfinite(spots.varm["snmf_loadings"].to_numpy()).all()
