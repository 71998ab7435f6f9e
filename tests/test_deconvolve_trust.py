"""What a deconvolution says where the evidence does not fit, or the counts are few."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from planted import GENES, MARKERS, TYPES, planted_cells, planted_spots, reference, signatures, thinned

import cellfactor as cf


def evidence(kind, types=TYPES):
    cells = planted_cells(400, 3)
    if kind == "markers":
        return {"markers": {name: MARKERS[name] for name in types}}
    return reference(cells[cells.obs["truth"].isin(list(types))])


def shares(spots, **options):
    cf.tl.snmf_deconvolve(spots, **options)
    return spots.obsm["snmf_proportions"]


def other_tissue(spots):
    """Each type is rich in genes that the planted ones have little of, and all lack those that mark the planted."""
    rng = np.random.default_rng(0)
    rates = rng.lognormal(0, 1, 160) * np.repeat([0.01, 1], 80) * np.ones((4, 1))
    for at in range(4):
        rates[at, 80 + 20 * at : 100 + 20 * at] *= 10
    spots.X = rng.poisson(2000 * spots.obsm["truth"].to_numpy() @ (rates / rates.sum(axis=1, keepdims=True)))
    return spots


both = pytest.mark.parametrize("kind", ["markers", "reference"])


@both
def test_a_type_with_no_name_is_unknown_and_has_its_genes(spots, kind, device):
    found = shares(spots, **evidence(kind, "ABC"), device=device)
    assert list(found) == ["A", "B", "C", "Unknown"]
    assert np.abs(found.to_numpy() - spots.obsm["truth"].to_numpy()).mean() < 0.05
    genes = cf.get.top_genes(spots)
    assert set(genes["gene"][genes["factor"] == "Unknown"]) <= set(GENES[60:80])
    assert (spots.obs["snmf"][spots.obsm["truth"]["D"] > 0.8] == "Unknown").all()
    cf.tl.name_factors(spots, MARKERS)
    assert list(spots.obsm["snmf_errors"]) == ["A", "B", "C", "Unknown"]


@both
@pytest.mark.parametrize(("side", "depth"), [(4, 1), (14, 1), (14, 0.03)])
def test_nothing_is_unknown_where_nothing_is_missing(kind, side, depth):
    assert np.mean(shares(thinned(planted_spots(side), depth), **evidence(kind)).get("Unknown", 0)) < 0.03


@both
def test_another_tissue_is_unknown(spots, kind):
    with pytest.warns(UserWarning, match="unexplained. Check that they are of this tissue"):
        assert shares(other_tissue(spots), **evidence(kind))["Unknown"].mean() > 0.9


def test_another_tissues_markers_name_no_factor(spots):
    cf.tl.snmf_deconvolve(other_tissue(spots), 4)
    with pytest.warns(UserWarning, match="none is renamed"):
        cf.tl.name_factors(spots, MARKERS)


def test_a_projection_leaves_a_new_type_unknown(spots):
    known = planted_spots()
    known.X = np.random.default_rng(0).poisson(2000 * known.obsm["truth"].to_numpy()[:, :3] @ signatures()[:3] + 0.1)
    cf.tl.snmf_deconvolve(known, **evidence("reference", "ABC"))
    cf.tl.project(spots, known)
    assert (spots.obsm["snmf_proportions"]["Unknown"] - spots.obsm["truth"]["D"]).abs().mean() < 0.1


def test_one_named_type_among_free_factors(spots):
    found, truth = shares(spots, n_components=8, markers={"A": MARKERS["A"]})["A"], spots.obsm["truth"]["A"]
    assert found.corr(truth) > 0.97
    assert (found - truth).abs().mean() < 0.07


def test_a_list_of_housekeeping_genes_takes_nothing(spots):
    highest = list(np.array(GENES[80:])[np.argsort(-signatures()[0, 80:])[:15]])
    assert not shares(spots, markers=MARKERS | {"glia": highest})["glia"].any()
    assert list(spots.uns["snmf"]["dropped_types"]) == ["glia"]


@both
def test_a_slide_of_one_type(spots, kind):
    spots.X = np.random.default_rng(0).poisson(2000 * signatures()[1], spots.shape)
    assert shares(spots, **evidence(kind))["B"].mean() > 0.9


def with_a_thin_type(side, depth, seed):
    """D is 4% of every spot, and so has no map."""
    spots = planted_spots(side)
    truth = spots.obsm["truth"].assign(D=0)
    truth = (0.96 * truth.div(truth.sum(axis=1), axis=0)).assign(D=0.04)
    spots.X = np.random.default_rng(seed).poisson(depth * truth.to_numpy() @ signatures())
    return spots


def test_a_thin_widespread_type_is_kept_and_its_map_is_called_noise():
    spots = with_a_thin_type(14, 2000, 0)
    assert 0.025 < shares(spots, **reference())["D"].mean() < 0.06
    reliability = spots.uns["snmf"]["reliability"]
    assert reliability[3] < 0.3
    assert reliability[:3].min() > 0.95


@pytest.mark.parametrize("tau", [None, 1])
@pytest.mark.parametrize("depth", [60, 2000])
def test_errors_and_reliability_foretell_a_repeat(depth, tau, device):
    repeats = [with_a_thin_type(24, depth, seed) for seed in (0, 1)]
    first, second = (shares(spots, tau=tau, device=device, **reference()) for spots in repeats)
    margins = 1.645 * np.hypot(*(spots.obsm["snmf_errors"] for spots in repeats))
    assert 0.83 < ((first - second).abs() < margins).to_numpy().mean() < 0.98
    assert np.abs(repeats[0].uns["snmf"]["reliability"] - first.corrwith(second)).mean() < 0.1


SIZES = np.array([100, 200, 400, 800])


def sized(spots):
    """Return spots and cells in which the types differ in size, and the spots' shares of RNA."""
    rng, cells, rna = np.random.default_rng(0), planted_cells(400), spots.obsm["truth"] * SIZES
    spots.X = rng.poisson(10 * rna.to_numpy() @ signatures())
    cells.X = rng.poisson((SIZES[:, None] * signatures())[cells.obs["truth"].cat.codes]).astype(np.float32)
    return spots, cells, rna.div(rna.sum(axis=1), axis=0)


@pytest.mark.parametrize("form", ["asked", "table", "sums", "normalised", "logged", "a study a type"])
def test_sizes_are_used_only_where_the_reference_can_know_them(spots, form):
    spots, cells, rna = sized(spots)
    options, sums = (
        reference(cells),
        cells.to_df().groupby(cells.obs["truth"], observed=True).sum().mul([9, 1, 5, 2], axis=0),
    )
    if form == "asked":
        options["shares"] = "rna"
    elif form == "table":
        options = {"reference": sums.T}
    elif form == "sums":
        options = reference(ad.AnnData(sums.to_numpy(), pd.DataFrame({"truth": TYPES}, TYPES), cells.var))
    elif form == "a study a type":
        options["reference_batch_key"] = "truth"
    else:
        cells.X *= 1e4 / cells.X.sum(axis=1, keepdims=True)
        cells.X = np.log1p(cells.X) if form == "logged" else cells.X
    assert (shares(spots, **options) - rna).abs().to_numpy().mean() < 0.025
    assert spots.uns["snmf"]["params"]["shares"] == "rna"


def test_a_studys_depth_is_no_cell_size(spots):
    spots, cells, _ = sized(spots)
    cells.obs["study"] = np.where(
        np.random.default_rng(0).random(400) < np.where(cells.obs["truth"] == "A", 0.9, 0.1), "x", "y"
    )
    cells.X[cells.obs["study"] == "x"] *= 6
    found = shares(spots, reference_batch_key="study", **reference(cells))
    assert (found - spots.obsm["truth"]).abs().to_numpy().mean() < 0.025
    assert spots.uns["snmf"]["params"]["shares"] == "cells"


@pytest.mark.parametrize("n_samples", [1, 6])
def test_bulk_samples_need_no_positions(spots, n_samples):
    bulk = spots[30::28][:n_samples].copy()
    del bulk.obsm["spatial"]
    assert_allclose(shares(bulk, **reference()), bulk.obsm["truth"], atol=0.08)


def test_free_factors_of_pure_noise_are_unreliable():
    noise = ad.AnnData(np.random.default_rng(0).poisson(0.3, (200, 1500)).astype(np.float32))
    cf.tl.snmf_deconvolve(noise, 4)
    assert noise.uns["snmf"]["reliability"].max() < 0.5
