"""Objects as people have them: each gives the result of the clean one, with no extra argument."""

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from numpy.testing import assert_allclose, assert_array_equal
from planted import GENES, MARKERS, TYPES, planted_cells, planted_spots, snapshot
from scipy import sparse
from sklearn.neighbors import NearestNeighbors, kneighbors_graph
from test_inputs import Tool, log_normalized, tool  # noqa: F401

import cellfactor as cf

pytestmark = pytest.mark.filterwarnings("ignore:.*densif", "ignore:.*names are not unique")


def calls(adata, *arguments, **options):
    return list(cf.tl.annotate_anmf(adata, *arguments, copy=True, **options).obs["anmf"])


@pytest.mark.parametrize("gap", ["NA", "unassigned", "Unlabeled", "not labelled", "N/A", "<NA>", "None", " ", "?", -1])
def test_words_for_a_gap_are_no_label(cells, gap):
    filled = cells.copy()
    filled.obs["labels"] = cells.obs["labels"].astype(object).where(cells.obs["labels"].notna(), gap)
    assert calls(filled, MARKERS, labels_key="labels") == calls(cells, MARKERS, labels_key="labels")
    new, options = planted_cells(seed=1), {"reference_labels_key": "labels"}
    assert calls(new, reference=filled, **options) == calls(new, reference=cells, **options)
    assert cf.metrics.annotation_scores(filled.obs["labels"], cells.obs["truth"])["accuracy"] == 1
    assert cf.metrics.clustering_scores(filled.obs["labels"], cells.obs["truth"])["ari"] == 1


@pytest.mark.parametrize("pair", [("1_1", "11"), ("iDC", "IDC"), ("T reg", "Treg")])
def test_two_labels_of_one_column_are_two_types(cells, pair):
    for column in ("truth", "labels"):
        cells.obs[column] = cells.obs[column].cat.rename_categories([*pair, "C", "D"])
    markers = dict(zip([*pair, "c", "D"], MARKERS.values(), strict=True))
    assert calls(cells, markers, labels_key="labels") == calls(cells, labels_key="labels") == list(cells.obs["truth"])
    assert calls(cells, reference=cells, reference_labels_key="truth") == list(cells.obs["truth"])
    assert cf.metrics.annotation_scores(pair, pair[::-1])["accuracy"] == 0
    assert cf.metrics.proportion_scores(*(pd.DataFrame(np.eye(2), columns=own) for own in (pair, pair[::-1])))["r"] < 0


def test_a_name_that_fits_two_labels_is_refused(cells):
    cells.obs["labels"] = cells.obs["labels"].cat.rename_categories(["iDC", "IDC", "C", "D"])
    with pytest.raises(ValueError, match="'idc' pair with 'IDC', 'iDC'"):
        calls(cells, {"idc": MARKERS["A"]}, labels_key="labels")


def scanpy_pipeline(adata, scaling):
    """Logged `.raw`, then `X` and a layer of counts cut to genes among which type A has no marker."""
    adata.layers["counts"] = adata.X.copy()
    adata = log_normalized(adata)
    adata.raw = adata.copy()
    adata.var["highly_variable"] = ~adata.var_names.isin(MARKERS["A"])
    adata = adata[:, adata.var["highly_variable"]].copy()
    if scaling != "none":
        sc.pp.scale(adata, max_value=10, zero_center=scaling == "centred")
    return adata


@pytest.mark.parametrize("scaling", ["centred", "uncentred", "none"])
def test_the_usual_scanpy_pipeline(cells, scaling, caplog):
    processed = scanpy_pipeline(cells.copy(), scaling)
    cf.tl.annotate_anmf(processed, MARKERS)
    assert "Using adata.raw.X" in caplog.text and processed.uns["anmf"]["params"]["use_raw"]
    cf.tl.annotate_anmf(cells, MARKERS)
    assert_allclose(processed.obsm["X_anmf"], cells.obsm["X_anmf"], atol=1e-3)
    assert list(cf.get.top_genes(processed)["gene"]) == list(cf.get.top_genes(cells)["gene"])
    assert list(cf.metrics.marker_shares(processed).idxmax(axis=1)) == TYPES

    new = planted_cells(seed=1)
    assert calls(new, reference=processed, reference_labels_key="truth") == list(new.obs["truth"])
    cf.tl.gpnmf(processed, 4)
    assert "Using adata.layers['counts']" in caplog.text
    assert_allclose(processed.obsm["X_gpnmf"], cf.tl.gpnmf(cells[:, 5:], 4, copy=True).obsm["X_gpnmf"], atol=1e-3)
    assert cf.metrics.reconstruction_scores(processed)["explained_variance"] > 0.3


def test_explicit_arguments_decide(cells):
    processed = scanpy_pipeline(cells, "centred")
    for options in ({"layer": "counts"}, {"use_raw": False}):
        with pytest.warns(UserWarning, match="no marker left: 'A'"):
            assert "A" not in calls(processed, MARKERS, **options)
    processed.layers["scaled"] = processed.X
    Tool("anmf").refuses(processed, ValueError, "negative.*would do: leave out layer", layer="scaled")


@pytest.mark.parametrize("form", ["scaled", "logged", "normalised", "absent"])
@pytest.mark.parametrize("place", ["raw", "umi", "my counts"])
def test_counts_are_found_wherever_they_are(tool, form, place):  # noqa: F811
    adata = tool.data()
    if place == "raw":
        adata.raw = adata.copy()
    else:
        adata.layers[place], adata.layers["unspliced"] = adata.X.copy(), adata.X[::-1]
    if form == "normalised":
        sc.pp.normalize_total(adata)
    else:
        adata.X = {"scaled": adata.X.toarray() - 1, "logged": log_normalized(adata).X, "absent": None}[form]
    tool.assert_same(tool.scores(adata))


def test_no_guess_among_layers_and_no_fit_of_scaled_values(tool):  # noqa: F811
    adata = tool.data()
    counts = adata.X.copy()
    adata = log_normalized(adata)
    sc.pp.scale(adata, zero_center=False, max_value=10)
    tool.refuses(adata, ValueError, "scaled values.*Store .* in a layer")
    adata.layers["first"], adata.layers["second"] = counts, counts[::-1]
    tool.refuses(adata, ValueError, "'first', 'second'.*Name one with layer=")


def from_seurat(adata):
    raw = log_normalized(adata)
    raw.var = pd.DataFrame({"_index": adata.var_names}, index=[str(number) for number in range(adata.n_vars)])
    adata = adata[:, 10:].copy()
    adata.X, adata.raw = adata.X.toarray() - 1, raw
    return adata


def test_an_object_from_seurat(cells):
    converted = from_seurat(cells)
    for adata in (converted, cells):
        cf.tl.annotate_anmf(adata, MARKERS)
    assert_allclose(converted.varm["anmf_loadings"], cells.varm["anmf_loadings"][10:], atol=1e-3)
    assert list(cf.get.top_genes(converted)["gene"]) == list(cf.get.top_genes(cells)["gene"])
    for view in ("shares", "loadings"):
        drawn = cf.pl.factor_marker_heatmap(converted, view=view, show=False)
        assert [label.get_text() for label in drawn.get_yticklabels()] == TYPES
        plt.close()
    cf.tl.annotate_anmf(converted, MARKERS, mask_var=np.arange(150) < 70)
    assert list(converted.var_names[converted.var["anmf_used"]]) == GENES[10:80]


@pytest.mark.parametrize("form", ["counts", "centred"])
def test_only_gene_expression_is_used(tool, form):  # noqa: F811
    genes = tool.data()
    tags = np.eye(6, dtype=np.float32)[np.random.default_rng(0).integers(6, size=genes.n_obs)] * 3000
    var = pd.DataFrame({"feature_types": ["Antibody Capture"] * 6 + ["Gene Expression"] * genes.n_vars})
    var.index = [GENES[0], *(f"HTO{number}" for number in range(5)), *GENES]  # an antibody may have its gene's name
    both = ad.AnnData(sparse.hstack([tags - 5 * (form == "centred"), genes.X], "csr"), genes.obs, var, obsm=genes.obsm)
    tool.run(both)
    tool.assert_same(np.asarray(both.obsm[tool.slot]))
    assert not both.var[f"{tool.key}_used"].iloc[:6].any()
    assert list(cf.get.top_genes(both)["gene"]) == list(cf.get.top_genes(tool.run(genes, copy=True))["gene"])


def test_mask_var_brings_other_features_in(cells):
    cells.var["feature_types"] = np.where(np.arange(160) < 80, "Antibody Capture", "Gene Expression")
    cells.var["feature_type"] = "protein_coding"
    cf.tl.gpnmf(cells, 4, mask_var=np.arange(160) < 100)
    assert cells.var["gpnmf_used"].sum() == 100
    near = NearestNeighbors(n_neighbors=5).fit(cells.obsm["X_gpnmf"]).kneighbors(return_distance=False)
    assert (cells.obs["truth"].to_numpy() == cells.obs["truth"].to_numpy()[near].T).mean() > 0.95
    assert not len(cf.tl.project(cells, cells, copy=True).uns["gpnmf"]["missing_genes"])


@pytest.mark.parametrize("form", [int, bool, float, lambda flag: str(int(flag))])
def test_spots_off_the_tissue(tool, form):  # noqa: F811
    adata = tool.data()
    inside = np.arange(adata.n_obs) >= 28
    expected = tool.scores(adata[inside].copy())
    adata.obs["in_tissue"] = list(map(form, inside))
    tool.run(adata)
    tool.assert_same(np.asarray(adata.obsm[tool.slot])[inside], expected)
    for fitted in (adata, cf.tl.project(adata, adata, copy=True)):
        assert (fitted.obs[f"{tool.key}_empty"] == ~inside).all()
        assert tool.key == "gpnmf" or (fitted.obs[tool.key][~inside] == "Unknown").all()


def two_sections(unit=1.0):
    second = planted_spots(seed=1)
    second.obsm["spatial"] = (second.obsm["spatial"][:, ::-1] + 0.3) * unit
    return ad.concat({"one": planted_spots(), "two": second}, label="region", index_unique="-")


def test_spatialdata_regions_are_sections():
    slides = two_sections()
    expected = cf.tl.snmf_deconvolve(slides, 4, library_key="region", copy=True)
    slides.uns["spatialdata_attrs"] = {"region": ["one", "two"], "region_key": "region", "instance_key": "id"}
    cf.tl.snmf_deconvolve(slides, 4)
    assert_array_equal(slides.obsm["snmf_proportions"], expected.obsm["snmf_proportions"])
    assert len(cf.pl.spatial_proportions(slides, kind="dominant", show=False)) == 2
    plt.close()
    cf.pp.spatial_mixing_matrix(slides)
    assert not slides.obsp["spatial_mixing"][:196, 196:].nnz


@pytest.mark.parametrize("unit", [2, 3, 1e-4])
def test_each_section_has_its_own_unit(unit):
    found, expected = two_sections(unit), two_sections()
    for slides in (found, expected):
        cf.pp.spatial_mixing_matrix(slides, library_key="region")
        cf.tl.snmf_deconvolve(slides, markers=MARKERS, library_key="region", tau=0.2)
    assert_allclose(found.obsp["spatial_mixing"].diagonal().reshape(2, -1).mean(axis=1), 0.5, atol=1e-3)
    assert_allclose(found.obsm["snmf_proportions"], expected.obsm["snmf_proportions"], atol=1e-3)


@pytest.mark.parametrize("flavor", ["default", "paper"])
def test_a_graphs_diagonal_changes_nothing(spots, flavor):
    spots.obsp["plain"] = kneighbors_graph(spots.obsm["spatial"], 6)
    spots.obsp["looped"] = spots.obsp["plain"] + sparse.identity(spots.n_obs)
    options = {"flavor": flavor, "max_iter": 20, "copy": True}
    plain, looped = (cf.tl.snmf_deconvolve(spots, 4, mixing_key=key, **options) for key in ("plain", "looped"))
    assert plain.uns["snmf"]["params"]["tau"] == looped.uns["snmf"]["params"]["tau"]
    assert_allclose(plain.obsm["snmf_proportions"], looped.obsm["snmf_proportions"], atol=1e-4)


def test_scanpys_own_neighbors_key():
    blood, markers = sc.datasets.pbmc68k_reduced(), {"B": ["CD79A", "MS4A1"], "T": ["CD3D", "CD3E"]}
    assert calls(blood, markers, neighbors_key="neighbors") == calls(blood, markers, neighbors_key="connectivities")


@pytest.fixture
def lazily(tmp_path):
    pytest.importorskip("dask.array", reason="needs the dask extra")
    pytest.importorskip("xarray", reason="anndata's read_lazy needs xarray")

    def read(adata):
        adata.write_h5ad(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.h5ad")
        return ad.experimental.read_lazy(path)

    return read


def test_lazy_objects_hold_and_take_fits(tool, lazily, tmp_path):  # noqa: F811
    fitted = tool.run(tool.data(), copy=True)
    expected = np.asarray(cf.tl.project(tool.data(), fitted, copy=True).obsm[tool.slot])
    for copy in (False, True):
        new = lazily(tool.data())
        new = cf.tl.project(new, lazily(fitted), copy=copy) or new
        tool.assert_same(np.asarray(new.obsm[tool.slot]), expected)
    pd.testing.assert_frame_equal(cf.get.top_genes(lazily(fitted)), cf.get.top_genes(fitted), check_dtype=False)
    assert_array_equal(cf.get.as_anndata(lazily(fitted)).X, fitted.obsm[tool.slot])
    cf.save_model(lazily(fitted), tmp_path / "model")
    for plot in (cf.pl.top_genes, cf.pl.loss_curve, cf.pl.factor_marker_heatmap):
        assert plot(lazily(fitted), key=tool.key, return_fig=True).axes[0].has_data()
        plt.close()


def test_lazy_slides_and_references(lazily):
    slides, reference = two_sections(), from_seurat(planted_cells())
    reference.raw = planted_cells()
    options = {"library_key": "region", "reference_labels_key": "truth"}
    lazy = lazily(slides)
    cf.tl.snmf_deconvolve(lazy, reference=lazily(reference), **options)
    cf.tl.snmf_deconvolve(slides, reference=reference, **options)
    assert_allclose(lazy.obsm["snmf_proportions"], slides.obsm["snmf_proportions"], atol=1e-3)
    for kind in ("panels", "pies", "dominant", "entropy"):
        found, expected = (
            cf.pl.spatial_proportions(own, kind=kind, return_fig=True) for own in (lazily(slides), slides)
        )
        assert_array_equal(*(figure.axes[0].collections[0].get_facecolors() for figure in (found, expected)))
        plt.close("all")
    cf.tl.snmf_deconvolve(slides, 4, library_key="region")
    cf.tl.name_factors(lazy := lazily(slides), MARKERS)
    assert sorted(lazy.obsm["snmf_proportions"]) == TYPES


def test_a_view_of_a_backed_file_is_refused_at_once(tool, tmp_path, monkeypatch):  # noqa: F811
    tool.data().write_h5ad(tmp_path / "data.h5ad")
    view = ad.read_h5ad(tmp_path / "data.h5ad", backed="r")[10:]
    tool.assert_same(tool.scores(view), tool.scores(tool.data()[10:].copy()))
    monkeypatch.delattr("cellfactor.input._expression.as_matrix")
    with pytest.raises(ValueError, match="copy=True"):
        tool.run(view)


@pytest.mark.parametrize(("diameter", "drawn"), [(1, 40), (22, 22)])
def test_cells_are_visible_whatever_diameter_is_stored(spots, diameter, drawn):
    spots.obsm["spatial"] *= 40
    scales = {"tissue_hires_scalef": 1, "spot_diameter_fullres": diameter}
    spots.uns["spatial"] = {"1": {"images": {"hires": np.zeros((600, 600, 3))}, "scalefactors": scales}}
    cf.tl.snmf_deconvolve(spots, markers=MARKERS)
    assert cf.pl.spatial_proportions(spots, kind="dominant", show=False).collections[0].get_widths() == drawn
    plt.close()


def test_the_snapshot_sees_every_slot(cells):
    cf.tl.annotate_anmf(cells, MARKERS)
    before = snapshot(cells)
    for array in (cells.obsm["X_anmf"], cells.uns["anmf"]["model"]["loadings"], cells.X.data):
        array.flat[0] += 1
        assert before != (before := snapshot(cells))
