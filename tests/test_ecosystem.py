"""cellfactor beside the real scanpy, squidpy and SpatialData."""

import importlib
import json

import anndata as ad
import h5py
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from matplotlib.colors import to_hex
from planted import GENES, MARKERS, planted_cells, planted_spots, snapshot
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

import cellfactor as cf

AWKWARD = dict(zip(["NK/T", "β cells", "7", "D"], MARKERS.values(), strict=True))
SCALE = 0.1  # image pixels for each of the full-size scan's


def optional(name):
    try:
        return importlib.import_module(name)
    except Exception as error:  # noqa: BLE001 (beside a newer anndata, squidpy may fail with any error)
        pytest.skip(f"needs {name}, which does not import: {error!r}")


@pytest.fixture(scope="module")
def sq():
    return optional("squidpy")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def agreement(slide):
    return cf.metrics.proportion_scores(planted_spots().obsm["truth"], slide.obsm["snmf_proportions"])["r"]


def write_space_ranger(folder):
    """The planted slide, on an image that is red where type B is dense and grey elsewhere."""
    spots = planted_spots()
    counts, (column, row) = spots.X, spots.obsm["spatial"].T.astype(int)
    with h5py.File(folder / "filtered_feature_bc_matrix.h5", "w") as file:
        file.attrs["library_ids"] = np.array(["slide"], "S")
        matrix = file.create_group("matrix")
        matrix.update(data=counts.data.astype(np.int32), indices=counts.indices, indptr=counts.indptr)
        matrix.update(shape=counts.shape[::-1], barcodes=np.array(list(spots.obs_names), "S"))
        fields = {"id": [f"ENSG{n:011d}" for n in range(len(GENES))], "name": GENES}
        fields |= {"feature_type": ["Gene Expression"] * len(GENES), "genome": ["GRCh38"] * len(GENES)}
        matrix.create_group("features").update({name: np.array(values, "S") for name, values in fields.items()})
    spatial = folder / "spatial"
    spatial.mkdir()
    positions = {"barcode": spots.obs_names, "in_tissue": 1, "array_row": row, "array_col": column}
    positions |= {"pxl_row_in_fullres": 100 * row + 100, "pxl_col_in_fullres": 100 * column + 100}
    pd.DataFrame(positions)[::-1].to_csv(spatial / "tissue_positions.csv", index=False)
    scales = {"tissue_hires_scalef": SCALE, "tissue_lowres_scalef": SCALE, "spot_diameter_fullres": 55}
    (spatial / "scalefactors_json.json").write_text(json.dumps(scales))
    image = np.full((150, 180, 3), 0.8)
    image[75:, :75] = (1, 0, 0)
    for size in ("hires", "lowres"):
        plt.imsave(spatial / f"tissue_{size}_image.png", image)


@pytest.fixture
def visium(sq, tmp_path):
    write_space_ranger(tmp_path)
    slide = sq.read.visium(tmp_path)
    cf.tl.snmf_deconvolve(slide, markers=MARKERS)
    return slide


def pixels(figure):
    figure.canvas.draw()
    return np.array(figure.canvas.buffer_rgba())


def test_a_space_ranger_folder_is_deconvolved_and_drawn_over_its_image(visium):
    assert agreement(visium) > 0.95
    ax = cf.pl.spatial_proportions(visium, types="B", return_fig=True).axes[0]
    (dots,) = ax.collections
    densest = ax.transData.transform(dots.get_offsets()[visium.obsm["snmf_proportions"]["B"].argmax()])
    dots.set_visible(False)
    drawn = pixels(ax.figure)
    red, green = drawn[len(drawn) - round(densest[1]), round(densest[0]), :2].astype(int)
    assert red - green > 100


def test_squidpy_draws_our_results_in_our_colours(sq, visium):
    cf.pl.spatial_proportions(visium, kind="dominant", show=False)
    palette = dict(zip(visium.obs["snmf"].cat.categories, visium.uns["snmf_colors"], strict=True))
    wide = sq.pl.extract(visium, "snmf_proportions")
    types, entropy, share = sq.pl.spatial_scatter(wide, color=["snmf", "snmf_entropy", "A"], return_ax=True)
    types.figure.canvas.draw()
    drawn = [to_hex(colour) for colour in types.collections[0].get_facecolors()]
    assert drawn == [to_hex(palette[name]) for name in visium.obs["snmf"]]
    np.testing.assert_allclose(np.sort(entropy.collections[0].get_array()), np.sort(visium.obs["snmf_entropy"]))
    np.testing.assert_allclose(np.sort(share.collections[0].get_array()), np.sort(visium.obsm["snmf_proportions"]["A"]))


def test_squidpy_draws_and_tests_proportions_under_their_true_names(sq, visium):
    cf.tl.snmf_deconvolve(visium, markers=AWKWARD)
    before = snapshot(visium)
    types = cf.get.as_anndata(visium)
    drawn = sq.pl.spatial_scatter(types, color="NK/T", return_ax=True)
    assert drawn.images
    expected = np.sort(visium.obsm["snmf_proportions"]["NK_T"])
    np.testing.assert_allclose(np.sort(drawn.collections[0].get_array()), expected)
    sq.gr.spatial_neighbors_knn(types, n_neighs=4)
    sq.gr.spatial_autocorr(types)
    assert (types.uns["moranI"].loc[list(AWKWARD), "I"] > 0.8).all()
    assert snapshot(visium) == before


@pytest.mark.parametrize("key", ["anmf", "gpnmf"])
def test_scanpy_draws_and_tests_scores_under_their_true_names(cells, key):
    cf.tl.gpnmf(cells, 4)
    cf.tl.annotate_anmf(cells, AWKWARD)
    sc.pp.log1p(cells)
    cells.raw, cells.obsm["X_umap"] = cells.copy(), cells.obsm["X_gpnmf"][:, :2]
    before = snapshot(cells)
    factors = cf.get.as_anndata(cells, key=key)
    names = list(AWKWARD) if key == "anmf" else [f"factor_{number}" for number in (1, 2, 3, 4)]
    drawn = sc.pl.umap(factors, color=names[0], show=False).collections[0].get_array()
    np.testing.assert_allclose(np.sort(drawn), np.sort(cells.obsm[f"X_{key}"][:, 0]))
    sc.pl.dotplot(factors, names, "truth", show=False)
    sc.tl.rank_genes_groups(factors, "truth", method="wilcoxon")
    leaders = list(factors.uns["rank_genes_groups"]["names"][0])
    assert (leaders if key == "anmf" else sorted(leaders)) == names
    sc.pp.scale(factors)
    assert snapshot(cells) == before


def test_a_factor_named_like_a_column_of_obs(cells):
    cf.tl.annotate_anmf(cells, MARKERS)
    cells.obs["A"] = 7.0
    with pytest.warns(UserWarning, match="'A'.*_obs"):
        table = sc.get.obs_df(cf.get.as_anndata(cells), ["A", "A_obs"])
    np.testing.assert_array_equal(table, np.column_stack([cells.obsm["X_anmf"][:, 0], cells.obs["A"]]))


@pytest.mark.parametrize(("builder", "n_neighs"), [("spatial_neighbors_grid", 4), ("spatial_neighbors_knn", 6)])
def test_a_squidpy_graph_serves_as_mixing_key(sq, spots, builder, n_neighs):
    getattr(sq.gr, builder)(spots, n_neighs=n_neighs)
    graph = spots.obsp["spatial_connectivities"].copy()
    own = cf.tl.snmf_deconvolve(spots, markers=MARKERS, tau=0.5, copy=True)
    del spots.obsm["spatial"]  # the graph must be enough
    cf.tl.snmf_deconvolve(spots, markers=MARKERS, tau=0.5, mixing_key="spatial_connectivities")
    assert agreement(spots) > 0.95
    np.testing.assert_allclose(spots.obsm["snmf_proportions"], own.obsm["snmf_proportions"], atol=0.1)
    assert (spots.obsp["spatial_connectivities"] != graph).nnz == 0


def test_a_spatialdata_table_is_fitted_in_place_and_saved(spots, tmp_path):
    sd = optional("spatialdata")
    spots.obs["region"], spots.obs["spot"] = pd.Categorical(["spots"] * spots.n_obs), np.arange(spots.n_obs)
    shapes = sd.models.ShapesModel.parse(spots.obsm["spatial"], geometry=0, radius=0.4)
    table = sd.models.TableModel.parse(spots, region="spots", region_key="region", instance_key="spot")
    data = sd.SpatialData(shapes={"spots": shapes}, tables={"table": table})
    cf.tl.snmf_deconvolve(data["table"], markers=MARKERS)
    cf.tl.annotate_anmf(data["table"], MARKERS)
    cf.tl.gpnmf(data["table"], 4)
    data.write(tmp_path / "data.zarr")
    back = sd.read_zarr(tmp_path / "data.zarr")
    assert agreement(back["table"]) > 0.95
    dominant = sd.get_values("snmf", sdata=back, element_name="spots", table_name="table")["snmf"]
    assert list(dominant) == list(table.obs["snmf"])
    assert cf.pl.spatial_proportions(back["table"], return_fig=True).axes


def test_our_graph_serves_leiden(cells):
    optional("igraph")
    cf.tl.gpnmf(cells, 4)
    cf.pp.mutual_knn_graph(cells, n_neighbors=40, use_rep="X_gpnmf")
    sc.tl.leiden(cells, neighbors_key="mutual_knn", flavor="igraph", n_iterations=2, resolution=0.1)
    assert adjusted_rand_score(cells.obs["truth"], cells.obs["leiden"]) > 0.95


def test_our_graph_serves_umap_and_scanpy_draws_our_results(cells):
    cf.tl.annotate_anmf(cells, MARKERS)
    cf.tl.gpnmf(cells, 4)
    cf.pp.mutual_knn_graph(cells, use_rep="X_gpnmf")
    sc.tl.umap(cells, neighbors_key="mutual_knn")
    nearest = NearestNeighbors(n_neighbors=1).fit(cells.obsm["X_umap"]).kneighbors(return_distance=False)[:, 0]
    truth = cells.obs["truth"].to_numpy()
    assert np.mean(truth[nearest] == truth) > 0.95

    types, confidence = sc.pl.umap(cells, color=["anmf", "anmf_confidence"], show=False)
    palette = dict(zip(cells.obs["anmf"].cat.categories, cells.uns["anmf_colors"], strict=True))
    drawn = [to_hex(colour) for colour in types.collections[0].get_facecolors()]
    assert drawn == [to_hex(palette[name]) for name in cells.obs["anmf"]]
    np.testing.assert_allclose(np.sort(confidence.collections[0].get_array()), np.sort(cells.obs["anmf_confidence"]))


@pytest.fixture(scope="module")
def fitted():
    cells, spots = planted_cells(), planted_spots()
    cf.pp.marker_matrix(cells, AWKWARD)
    cf.pp.mutual_knn_graph(cells)
    cf.tl.annotate_anmf(cells, AWKWARD)
    cf.tl.gpnmf(cells, 4)
    cf.tl.select_rank(cells, [3, 4, 5])
    cf.pp.spatial_mixing_matrix(spots)
    cf.tl.snmf_deconvolve(spots, markers=AWKWARD)
    cf.tl.snmf_deconvolve(spots, reference=cells, reference_labels_key="anmf", key_added="guided")
    cf.tl.snmf_deconvolve(spots, 4, key_added="free")
    cf.tl.name_factors(spots, AWKWARD, key="free")
    projected = cf.tl.project(planted_cells(seed=1), cells, key="anmf", copy=True)
    return {"cells": cells, "spots": spots, "projected": projected}


@pytest.fixture(scope="module")
def restored(fitted, tmp_path_factory):
    folder, copies = tmp_path_factory.mktemp("stored"), {}
    for name, adata in fitted.items():
        adata.write_h5ad(folder / f"{name}.h5ad")
        adata.write_zarr(folder / f"{name}.zarr")
        copies[name] = ad.read_h5ad(folder / f"{name}.h5ad"), ad.read_zarr(folder / f"{name}.zarr")
    return copies


@pytest.mark.parametrize(
    ("name", "plot", "options"),
    [
        ("cells", "factor_marker_heatmap", {}),
        ("cells", "factor_marker_heatmap", {"view": "loadings"}),
        ("cells", "confusion", {"labels_key": "truth"}),
        ("cells", "rs_plot", {"labels_key": "anmf"}),
        ("cells", "top_genes", {"key": "gpnmf"}),
        ("cells", "loss_curve", {"key": "gpnmf"}),
        ("cells", "rank_curve", {}),
        ("projected", "confusion", {"labels_key": "truth"}),
        ("spots", "spatial_proportions", {}),
        ("spots", "spatial_proportions", {"key": "guided", "kind": "pies"}),
        ("spots", "spatial_proportions", {"key": "free", "kind": "dominant"}),
        ("spots", "spatial_proportions", {"kind": "entropy"}),
    ],
)
def test_plots_are_the_same_after_h5ad_and_zarr(fitted, restored, name, plot, options):
    objects = (fitted[name], *restored[name])
    before, *after = (pixels(getattr(cf.pl, plot)(adata, return_fig=True, **options)) for adata in objects)
    assert before.std() > 0
    for drawn in after:
        assert np.abs(drawn.astype(int) - before).max() <= 2  # rounding can move a point by a sliver of a pixel
