import numpy as np
import pytest
from scipy import sparse
from scipy.spatial import KDTree

import cellfactor as cf


def test_a_seed_fixes_the_spots_with_or_without_a_reference():
    slide = cf.datasets.simulate_spots(100)
    assert sparse.issparse(slide.X)
    assert (slide.X != cf.datasets.simulate_spots(100, n_reference_cells=10)[0].X).nnz == 0
    assert (slide.X != cf.datasets.simulate_spots(100, rng=1).X).nnz > 0


def test_counts_follow_the_true_proportions_and_the_reference():
    slide, cells = cf.datasets.simulate_spots(4000, n_reference_cells=4000)
    truth, signatures = slide.obsm["true_proportions"], slide.varm["true_signatures"]
    np.testing.assert_allclose(truth.sum(axis=1), 1)
    regressed = np.linalg.lstsq(10 * truth, slide.X.toarray(), rcond=None)[0].T
    means = cells.to_df().groupby(cells.obs["cell_type"], observed=True).mean().T
    for found in (regressed, means):
        np.testing.assert_allclose(found, signatures, rtol=0.1, atol=0.08)
    for name, genes in slide.uns["marker_genes"].items():
        assert (signatures.loc[genes].idxmax(axis=1) == name).all()


@pytest.mark.parametrize(("layout", "n_touching"), [("square", 4), ("hexagonal", 6), ("irregular", None)])
def test_neighbours_are_alike_on_every_layout(layout, n_touching):
    slide = cf.datasets.simulate_spots(layout=layout)
    distances, nearest = KDTree(slide.obsm["spatial"]).query(slide.obsm["spatial"], 9)
    truth = slide.obsm["true_proportions"].to_numpy()
    assert np.corrcoef(truth[:, 0], truth[nearest[:, 1], 0])[0, 1] > 0.5
    assert np.isclose(distances, 1).sum(axis=1).max() == (n_touching or 0)


def test_sections_overlap():
    slide = cf.datasets.simulate_spots(200, n_sections=2)
    assert list(slide.obs["section"].value_counts()) == [100, 100]
    np.testing.assert_array_equal(*np.split(slide.obsm["spatial"], 2))


@pytest.mark.parametrize(
    "options", [{"n_genes": 20}, {"n_sections": 0}, {"layout": "round"}, {"patch_size": 0}, {"n_reference_cells": 2}]
)
def test_impossible_settings_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        cf.datasets.simulate_spots(**options)
