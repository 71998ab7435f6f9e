"""What users bring: each tool takes it, or refuses it with the cause and the cure."""

from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from numpy.testing import assert_allclose
from planted import MARKERS, planted_cells, planted_spots, slot_names, snapshot
from scipy import sparse

import cellfactor as cf

TOOLS = {
    "anmf": (planted_cells, lambda adata, **options: cf.tl.annotate_anmf(adata, MARKERS, **options), "X_anmf"),
    "gpnmf": (planted_cells, lambda adata, **options: cf.tl.gpnmf(adata, 4, **options), "X_gpnmf"),
    "snmf": (planted_spots, lambda adata, **options: cf.tl.snmf_deconvolve(adata, 4, **options), "snmf_proportions"),
    "domain": (
        planted_spots,
        lambda adata, **options: cf.tl.spatial_domains(adata, 4, **options),
        "domain_probabilities",
    ),
}


class Tool:
    def __init__(self, key):
        self.key = key
        self.data, self.run, self.slot = TOOLS[key]

    def scores(self, adata, **options):
        return np.asarray(self.run(adata, copy=True, **options).obsm[self.slot])

    def assert_same(self, found, expected=None):
        expected = self.scores(self.data()) if expected is None else expected
        assert_allclose(found, expected, atol=0.02 * np.abs(expected).max())

    def refuses(self, adata, error, message, **options):
        before = snapshot(adata)
        with pytest.raises(error, match=message):
            self.run(adata, **options)
        assert snapshot(adata) == before


@pytest.fixture(params=TOOLS)
def tool(request):
    return Tool(request.param)


def log_normalized(adata, **options):
    adata = adata.copy()
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata, **options)
    return adata


@pytest.mark.parametrize(("value", "message"), [(-1, "negative"), (np.nan, "NaN"), (np.inf, "infinite")])
def test_unusable_values(tool, value, message):
    adata = tool.data()
    adata.X.data[10] = value
    tool.refuses(adata, ValueError, message)


@pytest.mark.parametrize("key", ["gpnmf", "snmf"])
@pytest.mark.parametrize("form", ["normalized", "subset", "plain", "base 2"])
def test_count_models_refuse_logged_values(key, form):
    tool = Tool(key)
    counts = tool.data()
    adata = (
        sc.pp.log1p(counts, copy=True)
        if form == "plain"
        else log_normalized(counts, base=2 if form == "base 2" else None)
    )
    adata.layers["logged"] = adata.X.copy()
    adata.uns.clear()
    tool.refuses(
        adata[:, ::2].copy() if form == "subset" else adata, ValueError, "logged.* Store raw counts in a layer"
    )


@pytest.mark.parametrize("share", [1, 0.05])
def test_fractional_counts_are_accepted(tool, share):
    adata, rng = tool.data(), np.random.default_rng(0)
    adata.X.data = (rng.binomial(adata.X.data.astype(int), share) * rng.uniform(0.8, 1, adata.X.nnz)).astype(np.float32)
    assert_allclose(tool.scores(adata), tool.scores(adata, values="counts"))


@pytest.mark.parametrize("form", ["cpm", "log", "log2", "log of counts"])
def test_annotation_is_the_same_on_any_scale(cells, form):
    if form == "cpm":
        sc.pp.normalize_total(cells, target_sum=1e6)
    else:
        cells = (
            sc.pp.log1p(cells, copy=True)
            if form == "log of counts"
            else log_normalized(cells, base=2 if form == "log2" else None)
        )
        cells.uns.clear()
    Tool("anmf").assert_same(Tool("anmf").scores(cells))


@pytest.mark.parametrize("argument", ["layer", "mask_var", "gene_symbols"])
def test_missing_keys(tool, argument):
    tool.refuses(tool.data(), KeyError, f"{argument}='nope'", **{argument: "nope"})


@pytest.mark.parametrize(
    ("key", "argument"),
    [
        *[("anmf", name) for name in ("labels_key", "batch_key", "neighbors_key")],
        *[("gpnmf", name) for name in ("batch_key", "neighbors_key")],
        *[("snmf", name) for name in ("spatial_key", "library_key", "mixing_key")],
    ],
)
def test_missing_keys_of_one_tool(key, argument):
    Tool(key).refuses(Tool(key).data(), KeyError, f"{argument}='nope'", **{argument: "nope"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"flavor": "mint"}, "'paper'"),
        ({"values": "tpm"}, "'counts'"),
        ({"use_raw": True}, "raw"),
        ({"tol": -1}, "tol"),
    ],
)
def test_bad_settings(tool, options, message):
    if tool.key == "domain" and "flavor" in options:
        pytest.skip("domains have no flavors")
    tool.refuses(tool.data(), ValueError, message, **options)


@pytest.mark.parametrize("key", ["gpnmf", "snmf"])
def test_more_factors_than_cells_or_genes(key):
    tool = Tool(key)
    tool.refuses(tool.data()[:3].copy(), ValueError, "4 factors are more than the 3 (cells|spots)")
    tool.refuses(tool.data()[:, :3].copy(), ValueError, "4 factors are more than the 3 genes")


def test_annotation_needs_evidence(cells):
    cells.obs["none"] = "Unknown"
    with pytest.raises(ValueError, match="Nothing names a type"):
        cf.tl.annotate_anmf(cells, labels_key="none")
    with pytest.raises(ValueError, match="reference_labels_key.*'truth'"):
        cf.tl.annotate_anmf(cells, reference=planted_cells())


def test_markers_match_in_any_case_and_with_stray_spaces(cells):
    cells.var_names = [f"{name.lower()} " for name in cells.var_names]
    Tool("anmf").assert_same(Tool("anmf").scores(cells))


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_duplicate_genes_and_barcodes(tool):
    adata = tool.data()
    counts = adata.X.toarray()
    part = np.random.default_rng(0).binomial(counts[:, :30].astype(int), 0.5)
    counts[:, :30] -= part
    var = pd.DataFrame(index=[*adata.var_names, *adata.var_names[:30]])
    split = ad.AnnData(np.hstack([counts, part]), adata.obs.set_axis(["same"] * adata.n_obs), var)
    if "spatial" in adata.obsm:
        split.obsm["spatial"] = adata.obsm["spatial"]
    tool.assert_same(tool.scores(split))


def test_empty_rows_and_genes_are_flagged_and_change_nothing(tool):
    adata = tool.data()
    counts = adata.X.toarray()
    counts[[0, 50]], counts[:, 155] = 0, 0
    adata.X = sparse.csr_matrix(counts)
    full = counts.any(axis=1)
    expected = tool.scores(adata[full][:, counts.any(axis=0)].copy())
    tool.run(adata)
    tool.assert_same(np.asarray(adata.obsm[tool.slot])[full], expected)
    assert np.isfinite(np.asarray(adata.obsm[tool.slot])).all()
    assert (adata.obs[f"{tool.key}_empty"] == ~full).all()
    assert not adata.var[f"{tool.key}_used"].iloc[155]
    if tool.key != "gpnmf":
        assert (adata.obs[tool.key][~full] == "Unknown").all()


@pytest.mark.parametrize("form", [sparse.csc_matrix, lambda X: X.toarray().astype(np.int32), lambda X: X.astype(float)])
def test_storage_changes_nothing_and_is_untouched(tool, form):
    adata = tool.data()
    adata.X = form(adata.X)
    before = snapshot(adata)["X"]
    tool.run(adata)
    tool.assert_same(np.asarray(adata.obsm[tool.slot]))
    assert snapshot(adata)["X"] == before


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
def test_a_view_is_fitted_and_its_parent_untouched(tool):
    parent = tool.data()
    before = snapshot(parent)
    view = parent[10:]
    tool.run(view)
    tool.assert_same(np.asarray(view.obsm[tool.slot]), tool.scores(parent[10:].copy()))
    assert snapshot(parent) == before


def test_key_added_and_copy(tool):
    adata = tool.data()
    before = snapshot(adata)
    fitted = tool.run(adata, key_added="mine", copy=True)
    assert snapshot(adata) == before
    added = {
        name for old, new in zip(slot_names(adata), slot_names(fitted), strict=True) for name in set(new) - set(old)
    }
    assert {"mine", "mine_loadings", "mine_used", "mine_empty", tool.slot.replace(tool.key, "mine")} <= added
    assert all("mine" in name for name in added)


def test_mask_var(tool):
    adata = tool.data()
    adata.var["wanted"] = np.arange(adata.n_vars) < 100
    tool.run(adata, mask_var="wanted")
    assert (adata.var[f"{tool.key}_used"] == adata.var["wanted"]).all()


@pytest.mark.parametrize("fitted_before", [False, True])
def test_an_interrupt_leaves_the_object_alone(tool, monkeypatch, fitted_before):
    def interrupt(*_):
        raise KeyboardInterrupt

    adata = tool.data()
    if fitted_before:  # a second fit adds no key, so only the values can tell
        tool.run(adata, mask_var=np.arange(adata.n_vars) < 100)
    monkeypatch.setattr("tqdm.tqdm.update", interrupt)
    tool.refuses(adata, KeyboardInterrupt, None)


@pytest.mark.parametrize(("verbosity", "patience", "shown"), [(1, 0, True), (0, 0, False), (1, 60, False)])
def test_long_fits_show_progress(tool, monkeypatch, request, capsys, verbosity, patience, shown):
    monkeypatch.setattr("cellfactor._messages._PATIENCE", patience)
    request.addfinalizer(partial(setattr, sc.settings, "verbosity", sc.settings.verbosity))
    sc.settings.verbosity = verbosity
    tool.run(tool.data())
    assert ("iterations" in capsys.readouterr().err) == shown


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_awkward_type_names_survive_saving(cells, tmp_path, suffix):
    names = ["NK/T", "Müller", "7", "$5"]
    cf.tl.annotate_anmf(cells, dict(zip(names, MARKERS.values(), strict=True)))
    getattr(cells, f"write_{suffix}")(tmp_path / f"cells.{suffix}")
    loaded = getattr(ad, f"read_{suffix}")(tmp_path / f"cells.{suffix}")
    assert list(loaded.uns["anmf"]["factors"]) == list(loaded.obs["anmf"].cat.categories)[:4] == names
    assert list(loaded.varm["anmf_loadings"]) == ["NK_T", "Müller", "7", "$5"]
    with pytest.raises(ValueError, match="same column name"):
        cf.tl.annotate_anmf(cells, {"NK/T": MARKERS["A"], "NK_T": MARKERS["B"]})


def test_missing_coordinates(spots):
    spots.obsm["spatial"][3, 0] = np.nan
    Tool("snmf").refuses(spots, ValueError, "missing.*1 spots")
