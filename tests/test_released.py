"""The two promises: stored fits open whole in every later release, and documented calls keep working."""

import inspect
import json
import tarfile
from functools import reduce
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from planted import snapshot

import cellfactor as cf

RELEASED = Path(__file__).parent / "released"
FORMATS = sorted(folder.name for folder in RELEASED.glob("format_*"))
FITS = {
    "cells": [
        "by_markers",
        "by_labels",
        "by_reference",
        "scanmf",
        "default",
        "paper",
        "nmf",
        "masked",
        "gnmf",
        "rnmf",
        "rgnmf",
        "corrected",
    ],
    "spots": ["free", "named", "by_markers", "by_reference", "paper", "layers", "niches"],
}
DOMAINS = ["layers", "niches"]
every_fit = pytest.mark.parametrize(("name", "key"), [(name, key) for name, keys in FITS.items() for key in keys])


@pytest.fixture(scope="module", params=FORMATS)
def folder(request):
    return RELEASED / request.param


@pytest.fixture(scope="module")
def from_h5ad(folder):
    return {name: ad.read_h5ad(folder / f"{name}.h5ad") for name in FITS}


@pytest.fixture(scope="module")
def from_zarr(folder, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("zarr")
    for name in FITS:
        with tarfile.open(folder / f"{name}.zarr.tar.xz") as archive:
            archive.extractall(scratch / name, filter="data")
    return {name: ad.read_zarr(scratch / name) for name in FITS}


@pytest.fixture(autouse=True)
def only_fits_of_that_format(request):
    case = getattr(request.node, "callspec", None)
    if case and case.params.get("key") in DOMAINS and case.params["folder"] < "format_4":
        pytest.skip("domains came with format 4")


def slot(name, key):
    if key in DOMAINS:
        return f"{key}_probabilities"
    return f"X_{key}" if name == "cells" else f"{key}_proportions"


@every_fit
def test_a_released_fit_opens_unchanged(from_h5ad, from_zarr, name, key):
    for adata in (from_h5ad[name], from_zarr[name]):
        before = snapshot(adata)
        scores, genes = cf.get.as_anndata(adata, key), cf.get.top_genes(adata, key)
        assert_array_equal(scores.X, adata.obsm[slot(name, key)])
        genes = genes[~genes["factor"].str.startswith("Unknown")]
        assert list(scores.var_names) == list(adata.uns[key]["factors"])
        present = scores.var_names[np.asarray(adata.varm[f"{key}_loadings"]).any(axis=0)]
        assert list(genes["factor"].unique()) == [name for name in present if name != "Unknown"]
        assert genes["loading"].isin(np.ravel(adata.varm[f"{key}_loadings"])).all()
        assert snapshot(adata) == before


@every_fit
def test_a_released_fit_projects_as_it_did(folder, from_h5ad, from_zarr, name, key, tmp_path):
    adata = from_h5ad[name]
    cf.save_model(adata, tmp_path / "model.h5ad", key=key)
    models = cf.read_model(tmp_path / "model.h5ad"), cf.read_model(folder / f"{name}.h5ad", key=key)
    expected = np.asarray(adata.obsm[f"projected_{key}"])
    # A new sample's own batches and neighbours are handled as today's release does.
    tolerance = 0.06 if name == "spots" or key == "corrected" else 0.02
    for source in (from_zarr[name], *models):
        new = ad.AnnData(adata.X, adata.obs.filter(["batch", "section"]), adata.var[[]])
        if name == "spots":
            new.obsm.update(
                {name: adata.obsm[name] for name in ["spatial", "free_proportions"][: 1 + (key == "niches")]}
            )
        cf.tl.project(new, source, key=key)
        assert_allclose(new.obsm[slot(name, key)], expected, atol=tolerance * expected.max())
        if key in new.obs:
            assert (new.obs[key].astype(str) == adata.obs[f"projected_{key}"].astype(str)).mean() > 0.97
    new.write_h5ad(tmp_path / "projected.h5ad")


@pytest.mark.parametrize(("name", "key"), [("cells", "by_labels"), ("cells", "corrected"), ("spots", "by_reference")])
def test_a_released_fit_plots(from_h5ad, name, key):
    adata = from_h5ad[name].copy()
    plots = [(cf.pl.top_genes, {}), (cf.pl.loss_curve, {}), (cf.pl.factor_marker_heatmap, {})]
    plots += {
        "anmf": [(cf.pl.confusion, {"labels_key": "truth"})],
        "gpnmf": [(cf.pl.rs_plot, {"labels_key": "truth"})],
        "snmf": [(cf.pl.spatial_proportions, {"kind": kind}) for kind in ("panels", "pies", "dominant", "entropy")],
    }[adata.uns[key]["tool"]]
    for plot, options in plots:
        figure = plot(adata, key=key, return_fig=True, **options)
        assert figure.axes[0].has_data()
        plt.close(figure)


def test_the_other_released_entries_still_serve(from_h5ad):
    cells, spots = (adata.copy() for adata in from_h5ad.values())
    assert cf.pl.rank_curve(cells, show=False).has_data()
    plt.close()
    cf.tl.annotate_anmf(cells, "markers")
    assert (cells.obs["anmf"][cells.obs["truth"] == "B"] == "B/b").all()
    cf.tl.name_factors(spots, reference=cells, reference_labels_key="truth", key="free")
    assert sorted(spots.obsm["free_proportions"]) == ["A", "B", "C", "D"]


SIGNATURES = json.loads((RELEASED / "signatures.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_released_call_is_still_accepted(name):
    """Each entry lists a function's positional arguments, then after `*` its keywords; `=` marks a default."""
    signature = inspect.signature(reduce(getattr, name.split("."), cf))
    positional, keywords = (part.split() for part in SIGNATURES[name].split("*"))
    for optional in (False, True):
        names = [[word.rstrip("=") for word in part if optional or word[-1] != "="] for part in (positional, keywords)]
        bound = signature.bind(*names[0], **{word: word for word in names[1]})
        assert all(argument == given for argument, given in bound.arguments.items())
