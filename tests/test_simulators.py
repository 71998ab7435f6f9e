import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cellfactor as cf


def test_the_papers_sizes_and_a_seed(tmp_path):
    cells = cf.datasets.simulate_cells()
    assert cells.shape == (1200, 120)
    assert (pd.crosstab(cells.obs["cell_type"], cells.obs["batch"]) == 150).all(axis=None)
    assert [len(genes) for genes in cells.uns["marker_genes"].values()] == [5] * 4
    assert not np.array_equal(cells.X, cf.datasets.simulate_cells(rng=1).X)
    cf.datasets.simulate_cells().write_h5ad(tmp_path / "cells.h5ad")
    np.testing.assert_array_equal(cells.X, ad.read_h5ad(tmp_path / "cells.h5ad").X)


def test_dropout_noise_and_batches():
    assert (cf.datasets.simulate_cells(dropout=0.5).X == 0).mean() == pytest.approx(0.5, abs=0.02)
    cells = cf.datasets.simulate_cells(n_types=1, dropout=0, batch_shift=0.2)
    batches = cells.to_df().groupby(cells.obs["batch"], observed=True)
    assert np.corrcoef(batches.mean().iloc[0], batches.std().iloc[0])[0, 1] > 0.9
    assert batches.mean().diff().iloc[1].std() == pytest.approx(0.2 * np.sqrt(2), rel=0.25)


def test_the_task_is_neither_trivial_nor_hopeless_and_reads_as_logged():
    cells = cf.datasets.simulate_cells()
    auto, logged = (
        cf.tl.annotate_anmf(cells, cells.uns["marker_genes"], flavor="paper", values=values, copy=True)
        for values in ("auto", "log")
    )
    np.testing.assert_array_equal(auto.obsm["X_anmf"], logged.obsm["X_anmf"])
    assert 0.85 < cf.metrics.annotation_scores(cells.obs["cell_type"], auto.obs["anmf"])["accuracy"] < 1


@pytest.mark.parametrize("options", [{"n_types": 21}, {"n_batches": 0}, {"dropout": 2}, {"batch_shift": -1}])
def test_impossible_settings(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        cf.datasets.simulate_cells(**options)
