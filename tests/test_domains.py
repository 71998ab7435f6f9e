"""Planted layers and niches, and tissue where the right answer is that there are none."""

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from planted import GENES, planted_spots, signatures, snapshot, thinned
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import cellfactor as cf

GRID = np.column_stack(np.divmod(np.arange(32**2), 32)).astype(float)
BANDS = GRID[:, 0].astype(int) // 8


def slide(kinds=BANDS, depth=300, positions=GRID, seed=0, rates=None):
    rng, rates = np.random.default_rng(seed), signatures() if rates is None else rates
    counts = rng.poisson(rates[kinds] * (depth * rng.uniform(0.7, 1.3, len(kinds)))[:, None])
    obs = pd.DataFrame({"truth": kinds}, np.arange(len(kinds)).astype(str))
    return ad.AnnData(sparse.csr_matrix(counts, dtype="f"), obs, pd.DataFrame(index=GENES), obsm={"spatial": positions})


def niches(seed=0):
    """Scattered cells in three bands. Every type occurs in each, and only the mix differs."""
    rng = np.random.default_rng(seed)
    positions = rng.random((3000, 2))
    bands, mixes = (positions[:, 0] * 3).astype(int), np.array([[6, 2, 1, 1], [1, 2, 6, 1], [1, 2, 1, 6]]) / 10
    cells = slide((rng.random((3000, 1)) > mixes.cumsum(axis=1)[bands]).sum(axis=1), 100, positions, seed)
    cells.obs["type"], cells.obs["truth"] = np.array(["A", "B", "C/$c", "D"])[cells.obs["truth"]], bands
    return cells


def with_batch(adata, seed=1):
    return thinned(adata, np.minimum(0.4 * np.random.default_rng(seed).lognormal(0, 0.6, adata.n_vars), 1), seed)


def ari(adata):
    return adjusted_rand_score(adata.obs["truth"], adata.obs["domain"])


@pytest.mark.parametrize("count", [4, None])
@pytest.mark.parametrize(("depth", "least"), [(300, 0.99), (8, 0.85)])
def test_layers_are_found_with_their_genes(count, depth, least):
    spots = cf.tl.spatial_domains(slide(depth=depth), count, copy=True)
    assert ari(spots) > least
    assert spots.uns["domain"]["params"]["n_domains"] == 4
    assert_allclose(spots.obsm["domain_probabilities"].sum(axis=1)[~spots.obs["domain_empty"]], 1, atol=1e-5)
    for domain, genes in cf.get.top_genes(spots, n_genes=5).groupby("factor", observed=True)["gene"]:
        assert {GENES.index(gene) // 20 for gene in genes} == set(
            spots.obs["truth"][spots.obs["domain"] == domain].mode()
        )


@pytest.mark.parametrize("kinds", [np.digitize(GRID[:, 0], [10, 11, 31]), GRID[:, 0].astype(int) % 2])
def test_layers_one_spot_thick_survive(kinds):
    spots = cf.tl.spatial_domains(slide(kinds), copy=True)
    assert ari(spots) > 0.99
    assert spots.obs["domain"].nunique() == kinds.max() + 1


@pytest.mark.parametrize("use_rep", [None, "type", "shares"])
def test_scattered_cells_are_pooled_into_niches(use_rep):
    cells, new = niches(), niches(1)
    for adata in (cells, new):
        adata.obsm["shares"] = pd.get_dummies(adata.obs["type"]).iloc[:, :: 1 if adata is cells else -1]
    cf.tl.spatial_domains(cells, use_rep=use_rep)
    assert ari(cells) > 0.85
    assert cells.uns["domain"]["pooled_spots"] > 20
    cf.tl.project(new, cells)
    assert ari(ad.concat([cells, new], index_unique="-")) > 0.85


@pytest.mark.parametrize("null", ["shuffled", "even", "depth gradient", "types"])
@pytest.mark.parametrize("seed", range(3))
def test_no_pattern_gives_no_domains(null, seed):
    kinds = np.random.default_rng(seed).permutation(BANDS) if null in {"shuffled", "types"} else 0 * BANDS
    spots = slide(kinds, 30 * np.exp(GRID[:, 0] / 10) if null == "depth gradient" else 300, seed=seed)
    with pytest.warns(UserWarning, match="no domains"):
        cf.tl.spatial_domains(spots, 4, use_rep="truth" if null == "types" else None)
    assert spots.obs["domain"].nunique() == 1
    assert not spots.obs["domain_confidence"].any()


def test_domains_beyond_the_real_ones_are_unsure():
    assert cf.tl.spatial_domains(slide(BANDS // 2), 6, copy=True).obs["domain_confidence"].mean() < 0.6


def test_wrong_spots_are_the_unsure_ones():
    cells = cf.tl.spatial_domains(niches(), 3, copy=True)
    is_right = cells.obs.groupby("domain", observed=True)["truth"].transform("median") == cells.obs["truth"]
    confidence = cells.obs["domain_confidence"]
    assert is_right[confidence > 0.95].mean() > 0.98 > 0.8 > is_right[confidence < 0.7].mean()


def test_the_seed_and_the_order_of_spots_matter_little(monkeypatch):
    monkeypatch.setattr("cellfactor.methods.domains._model.SKETCH_SIZE", 600)
    first, second = (cf.tl.spatial_domains(niches()[::step].copy(), 3, rng=step + 1, copy=True) for step in (1, -1))
    assert adjusted_rand_score(first.obs["domain"], second.obs["domain"][::-1]) > 0.95


@pytest.mark.parametrize("shared", [4, 2, 1])
def test_sections_share_their_domains(shared):
    other = with_batch(slide(BANDS % shared, positions=50 * GRID, seed=1))
    both = ad.concat([slide(), other], label="section", index_unique="-")
    cf.tl.spatial_domains(both, 4, library_key="section")
    assert ari(both) > 0.95


@pytest.mark.parametrize("shared", [4, 1])
def test_a_saved_model_carries_domains_to_a_new_slide(shared, tmp_path):
    spots, new = cf.tl.spatial_domains(slide(), 4, copy=True), with_batch(slide(BANDS % shared, seed=1))[:, 10:].copy()
    cf.save_model(spots, tmp_path / "model.h5ad")
    with pytest.warns(UserWarning, match="not in the data"):
        cf.tl.project(new, cf.read_model(tmp_path / "model.h5ad"))
    names = spots.obs.groupby("truth")["domain"].first().to_numpy()
    assert (new.obs["domain"] == names[new.obs["truth"]]).mean() > 0.97


def test_tissue_that_the_fit_never_saw_is_unknown():
    spots = cf.tl.spatial_domains(slide(BANDS % 3), 3, copy=True)
    new = cf.tl.project(slide(seed=1), spots, copy=True)
    assert ((new.obs["domain"] == "Unknown") == (new.obs["truth"] == 3)).mean() > 0.9
    with pytest.warns(UserWarning, match="unlike the fit's tissue"):
        foreign = cf.tl.project(slide(rates=signatures()[:, ::-1]), spots, copy=True)
    assert (foreign.obs["domain"] == "Unknown").all()
    assert not foreign.obs["domain_confidence"].any()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        *(({"n_domains": count}, ValueError, "whole number from 2 to 98") for count in (1, 99, 2.5, True)),
        ({"use_rep": "absent"}, KeyError, "use_rep='absent'.*'spatial'"),
        ({"use_rep": "size"}, ValueError, "numbers, not types"),
        ({"use_rep": "gaps"}, ValueError, "missing values"),
        ({"spatial_key": "absent"}, KeyError, "coordinates"),
    ],
)
def test_bad_arguments(spots, options, error, message):
    spots.obs["size"], spots.obsm["gaps"] = 0.5, np.full((spots.n_obs, 2), np.nan)
    before = snapshot(spots)
    with pytest.raises(error, match=message):
        cf.tl.spatial_domains(spots, **options)
    assert snapshot(spots) == before


@pytest.mark.parametrize("n_spots", [10, 25, 60])
def test_a_tiny_slide(n_spots, recwarn):
    spots = cf.tl.spatial_domains(planted_spots()[:n_spots].copy(), copy=True)
    assert spots.obs["domain_confidence"].between(0, 1.0001).all()
    assert all(warning.category is UserWarning for warning in recwarn)


def test_the_bars_are_each_domains_mix():
    cells = cf.tl.spatial_domains(niches(), 3, use_rep="type", copy=True)
    spots = cf.tl.spatial_domains(cf.tl.snmf_deconvolve(planted_spots(), 4, copy=True), 3, copy=True)
    for adata, shares in [(cells, pd.get_dummies(cells.obs["type"])), (spots, spots.obsm["snmf_proportions"])]:
        ax = cf.pl.domain_composition(adata, show=False)
        ax.figure.canvas.draw()
        expected = shares.groupby(adata.obs["domain"], observed=True).mean()
        assert_allclose([bar.get_width() for bar in ax.patches], expected.T.to_numpy().ravel(), atol=1e-6)
    for kind in (None, "pies", "entropy"):
        assert cf.pl.spatial_proportions(spots, key="domain", kind=kind, show=False).has_data()
    plt.close("all")
