import matplotlib.pyplot as plt
import numpy as np
import pytest
import scanpy as sc
from anndata import AnnData, read_h5ad
from matplotlib.colors import to_hex, to_rgb, to_rgba_array
from planted import MARKERS, planted_cells, planted_spots, store_fit

import cellfactor as cf
from cellfactor._names import named_categories

# Names that matplotlib would read as broken mathematics, or hide from a legend.
TYPES = ["NK/T", r"$\bad{$", "_rare", "B"]
GREY = "#bbbbbb"


@pytest.fixture(autouse=True)
def headless(monkeypatch):
    plt.switch_backend("agg")
    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append(plt.gcf()))
    with plt.rc_context():
        yield shown
    plt.close("all")


def fitted(tool, *, side=6, types=TYPES, markers=True, **params):
    """A fit with known answers, on a square grid whose last spot is empty. The third type is nowhere dominant."""
    rng = np.random.default_rng(0)
    n, k = side**2, len(types)
    scores = rng.dirichlet(np.ones(k), n) * 0.3
    scores[np.arange(n), rng.choice(np.delete(np.arange(k), 2), n)] += 0.7
    empty = np.arange(n) == n - 1
    # Three genes for each type, of which the first two are markers, then one that is high everywhere.
    loadings = np.vstack([np.kron(np.eye(k), [[2], [1], [3]]) + 0.1, np.full(k, 5)])
    marks = np.vstack([np.kron(np.eye(k), [[1], [1], [0]]), np.zeros(k)])
    adata = AnnData(np.zeros((n, len(loadings)), np.float32))
    adata.var["symbol"] = [f"g{i}" for i in range(adata.n_vars)]
    adata.obsm[params.get("spatial_key", "spatial")] = 100 + 10 * np.column_stack(np.divmod(np.arange(n), side))
    store_fit(
        adata,
        tool,
        factors=types,
        scores=scores,
        loadings=loadings,
        used=np.ones(adata.n_vars, bool),
        empty=empty,
        params={"gene_symbols": "symbol", **params},
        markers=marks if markers else None,
        obs={
            "": named_categories(np.where(empty, -1, scores.argmax(axis=1)), types),
            "_entropy": -(scores * np.log(scores)).sum(axis=1),
        },
    )
    return adata


@pytest.fixture
def cells():
    return fitted("anmf")


@pytest.fixture
def slide():
    return fitted("snmf")


@pytest.fixture(scope="module")
def embedding():
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(4), 30)
    counts = rng.poisson(0.3 + 8 * np.kron(np.eye(4), np.ones(15))[truth])
    counts[-1] = 0
    adata = AnnData(counts.astype(np.float32))
    adata.obs["truth"] = named_categories(truth, TYPES)
    cf.tl.gpnmf(adata, 4)
    return adata


@pytest.fixture
def embedded(embedding):
    return embedding.copy()


@pytest.fixture
def annotated():
    return cf.tl.annotate_anmf(planted_cells(), MARKERS, copy=True)


@pytest.fixture
def zoned():
    return cf.tl.spatial_domains(planted_spots(), 4, copy=True)


def texts(artists):
    return [artist.get_text() for artist in artists]


def legend_colors(ax):
    legend = ax.get_legend() or ax.figure.legends[0]
    return dict(zip(texts(legend.get_texts()), (to_hex(h.get_color()) for h in legend.legend_handles), strict=True))


def face_colors(ax):
    return [to_hex(color) for color in ax.collections[0].get_facecolor()]


def rendered(ax, points):
    """The colours that a reader sees at these data coordinates."""
    ax.figure.canvas.draw()
    picture = np.asarray(ax.figure.canvas.buffer_rgba())[::-1]
    x, y = ax.transData.transform(points).astype(int).T
    return [to_hex(color / 255) for color in picture[y, x]]


RANKS = {"best": 4, "ranks": [2, 4, 8], "log_likelihood": [-30.0, -21.0, -20.0], "standard_error": [2.0, 1.5, 0.0]}


@pytest.fixture(params=cf.pl.__all__)
def plot(request):
    data, options = {
        "colocalization": ("slide", {}),
        "confusion": ("cells", {"labels_key": "anmf"}),
        "domain_composition": ("zoned", {"types_key": "domain"}),
        "evidence": ("annotated", {}),
        "factor_marker_heatmap": ("cells", {}),
        "loss_curve": ("embedded", {}),
        "rank_curve": ("cells", {}),
        "rs_plot": ("embedded", {}),
        "spatial_proportions": ("slide", {"kind": "dominant"}),
        "top_genes": ("cells", {"factors": "B"}),
    }[request.param]
    adata = request.getfixturevalue(data)
    adata.uns["rank"] = RANKS
    return lambda **kwargs: getattr(cf.pl, request.param)(adata, **options, **kwargs)


def test_a_shown_figure_is_closed(plot, headless):
    assert plot() is None
    assert len(headless) == 1
    assert not plt.get_fignums()


def test_axes_or_figure_are_returned_unshown(plot, headless):
    assert isinstance(plot(show=False), plt.Axes)
    assert isinstance(plot(return_fig=True), plt.Figure)
    assert not headless


def test_the_callers_axes_are_used(plot, headless):
    figure, (other, ax) = plt.subplots(1, 2)
    assert plot(ax=ax) is ax
    assert ax.has_data()
    assert not other.has_data()
    assert plot(ax=other, return_fig=True) is figure
    assert plt.get_fignums() == [figure.number]
    assert not headless


def test_a_missing_fit_is_named(plot):
    with pytest.raises(KeyError, match="absent"):
        plot(key="absent")
    assert not plt.get_fignums()


def test_heatmap_draws_marker_shares(cells):
    cells.varm["anmf_loadings"].iloc[0, 3] = 9
    ax = cf.pl.factor_marker_heatmap(cells, show=False)
    ax.figure.canvas.draw()
    expected = np.eye(4)
    expected[0] = [0.5, 0, 0, 0.5]
    np.testing.assert_allclose(ax.images[0].get_array(), expected)
    assert texts(ax.get_xticklabels()) == texts(ax.get_yticklabels()) == TYPES
    assert texts(ax.texts) == ["0.50", "0.50", "1.00", "1.00", "1.00"]


def test_heatmap_draws_the_loadings_of_markers(cells):
    ax = cf.pl.factor_marker_heatmap(cells, view="loadings", n_genes=1, show=False)
    assert texts(ax.get_xticklabels()) == ["g0", "g3", "g6", "g9"]
    np.testing.assert_allclose(ax.images[0].get_array(), (2 * np.eye(4) + 0.1) / 2.1, rtol=1e-6)


def test_heatmap_without_markers_draws_distinctive_genes():
    adata = fitted("anmf", markers=False)
    ax = cf.pl.factor_marker_heatmap(adata, n_genes=1, show=False)
    assert texts(ax.get_xticklabels()) == ["g2", "g5", "g8", "g11"]
    with pytest.raises(ValueError, match="view='loadings'"):
        cf.pl.factor_marker_heatmap(adata, view="shares")


@pytest.mark.parametrize("view", ["shares", "loadings", "confusion"])
def test_forty_types_stay_legible(view):
    adata = fitted("anmf", side=25, types=[f"A cell type with a long name {i}" for i in range(40)])
    if view == "confusion":
        ax = cf.pl.confusion(adata, "anmf", show=False)
    else:
        ax = cf.pl.factor_marker_heatmap(adata, view=view, show=False)
    ax.figure.draw_without_rendering()
    for labels in ax.get_xticklabels(), ax.get_yticklabels():
        boxes = [label.get_window_extent() for label in labels]
        assert all(box.count_overlaps(boxes) == 1 and min(box.min) >= 0 for box in boxes)
    assert len(set(face_colors(ax))) == (39 if view == "confusion" else 40)  # one type is never called


def test_heatmap_of_chosen_factors(cells):
    ax = cf.pl.factor_marker_heatmap(cells, factors=["B", "NK/T"], view="loadings", n_genes=1, show=False)
    assert texts(ax.get_yticklabels()) == ["B", "NK/T"]
    assert texts(ax.get_xticklabels()) == ["g9", "g0"]


def test_types_that_an_annotation_found_absent_are_not_drawn():
    cells = cf.datasets.simulate_cells(400)
    markers = cells.uns["marker_genes"]
    types = list(markers)
    cf.tl.annotate_anmf(cells, {f"absent {i}": [gene] for i, gene in enumerate(cells.var_names[-30:])} | markers)
    new = cf.tl.project(cells[:50], cells, copy=True)
    for adata in cells, new:
        assert texts(cf.pl.factor_marker_heatmap(adata, show=False).get_yticklabels()) == types
        assert [ax.get_title() for ax in cf.pl.top_genes(adata, show=False) if "Unknown" not in ax.get_title()] == types
        assert adata.uns["anmf_colors"][:4] == sc.pl.palettes.default_20[:4]


def test_top_genes_draws_the_table(cells):
    axes = cf.pl.top_genes(cells, n_genes=2, show=False)
    axes[0].figure.canvas.draw()
    assert [ax.get_title() for ax in axes] == TYPES
    assert texts(axes[1].get_yticklabels()) == ["g5", "g3"]
    assert axes[1].yaxis_inverted()
    np.testing.assert_allclose(
        [bar.get_width() for bar in axes[1].patches], [1, (2.1 / 3.1) ** 1.25 * 3.4 / 2.4], rtol=1e-6
    )
    assert to_hex(axes[1].patches[0].get_facecolor()) == cells.uns["anmf_colors"][1]


@pytest.mark.parametrize(("options", "message"), [({"factors": "absent"}, "NK/T"), ({"n_genes": 0}, "n_genes")])
def test_top_genes_errors_leave_no_figure(cells, options, message):
    with pytest.raises((KeyError, ValueError), match=message):
        cf.pl.top_genes(cells, **options)
    assert not plt.get_fignums()


@pytest.mark.parametrize(("losses", "scale"), [([5, 4, 3], "linear"), ([500, 4, 3], "log"), ([5, 0, -3], "linear")])
def test_loss_curve(cells, losses, scale):
    cells.uns["anmf"] |= {"loss_history": np.array(losses), "converged": False}
    ax = cf.pl.loss_curve(cells, show=False)
    np.testing.assert_array_equal(ax.lines[0].get_data(), [[1, 2, 3], losses])
    assert (ax.get_yscale(), ax.get_title()) == (scale, "anmf: not converged")


def test_rank_curve(cells):
    cells.uns["rank"] = RANKS
    ax = cf.pl.rank_curve(cells, show=False)
    curve, best = ax.lines
    np.testing.assert_array_equal(curve.get_data(), [[2, 4, 8], [-10, -1, 0]])
    assert set(best.get_xdata()) == {4}
    assert set(map(tuple, ax.collections[0].get_paths()[0].vertices)) == {
        (2, -12),
        (2, -8),
        (4, -2.5),
        (4, 0.5),
        (8, 0),
    }


def test_only_a_true_match_lies_on_the_confusion_diagonal(cells):
    cells = cells[:8].copy()
    cells.obs["known"] = ["b", "b", "b", "b", "killer", "killer", "Unknown", None]
    cells.obs["anmf"] = named_categories(np.array([3, 0, 0, -1, 1, 1, 2, 2]), TYPES)
    ax = cf.pl.confusion(cells, "known", show=False)
    ax.figure.canvas.draw()
    assert texts(ax.get_yticklabels()) == ["b (4)", "killer (2)"]
    assert texts(ax.get_xticklabels()) == ["B", "killer", "NK/T", TYPES[1], "Unknown"]
    np.testing.assert_allclose(ax.images[0].get_array(), [[0.25, 0, 0.5, 0, 0.25], [0, 0, 0, 1, 0]])
    assert [frame.get_xy() for frame in ax.patches] == [(-0.5, -0.5), (0.5, 0.5)]
    assert np.delete(face_colors(ax), 1).tolist() == [cells.uns["anmf_colors"][place] for place in (3, 0, 1, 4)]


def test_confusion_errors(cells, embedded):
    cells.obs["blank"] = "Unknown"
    with pytest.raises(KeyError, match="labels_key"):
        cf.pl.confusion(cells, "absent")
    with pytest.raises(ValueError, match="labels no cell"):
        cf.pl.confusion(cells, "blank")
    with pytest.raises(ValueError, match="rs_plot"):
        cf.pl.confusion(embedded, "truth", key="gpnmf")
    assert not plt.get_fignums()


def test_rs_plot_draws_every_cell_with_counts(embedded):
    ax = cf.pl.rs_plot(embedded, show=False)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), cf.metrics.rs_scores(embedded)[["R", "S"]][:-1])
    colors = face_colors(ax)
    assert set(colors) == set(legend_colors(ax).values())
    assert len(set(colors)) == len(set(zip(colors, embedded.obs["truth"][:-1], strict=True))) == 4


def test_rs_panels_show_misplaced_cells(embedded):
    embedded.obs.loc["0", "truth"] = "B"
    embedded.obs.loc["1", "truth"] = None
    axes = cf.pl.rs_plot(embedded, labels_key="truth", show=False)
    axes[0].figure.canvas.draw()
    palette = embedded.uns["truth_colors"]
    assert [ax.get_title() for ax in axes] == TYPES
    assert legend_colors(axes[0]) == dict(zip(TYPES, palette, strict=True))
    assert face_colors(axes[0]) == [palette[0]] * 28
    assert face_colors(axes[3]) == [palette[0]] + [palette[3]] * 29
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in axes}) == 1


def test_rs_plot_names_spare_clusters(embedded):
    embedded.obs["truth"] = embedded.obs["truth"].cat.codes
    ax = cf.pl.rs_plot(embedded, labels_key="truth", split=False, n_clusters=5, show=False)
    *matched, spare = legend_colors(ax)
    assert matched == ["0", "1", "2", "3"]
    assert spare.startswith("Unmatched")
    assert len(set(face_colors(ax))) == 5


def test_rs_plot_errors(embedded):
    embedded.obs["blank"] = "Unknown"
    with pytest.raises(KeyError, match=r"truth.*labels_key"):
        cf.pl.rs_plot(embedded, labels_key="absent")
    with pytest.raises(ValueError, match="labels no cell"):
        cf.pl.rs_plot(embedded, labels_key="blank")
    with pytest.raises(ValueError, match="n_clusters"):
        cf.pl.rs_plot(embedded, n_clusters=500)
    assert not plt.get_fignums()


def viridis(values):
    return [to_hex(color) for color in plt.get_cmap("viridis")(values)]


def test_each_type_gets_a_panel(slide):
    axes = cf.pl.spatial_proportions(slide, show=False)
    axes[0].figure.canvas.draw()
    assert [ax.get_title() for ax in axes] == TYPES
    for ax, shares in zip(axes, slide.obsm["snmf_proportions"].to_numpy().T[:, :-1], strict=True):
        np.testing.assert_array_equal(ax.collections[0].get_offsets(), slide.obsm["spatial"])
        assert face_colors(ax) == [*viridis(shares / shares.max()), GREY]


def test_entropy(slide):
    ax = cf.pl.spatial_proportions(slide, kind="entropy", vmax=2, show=False)
    assert face_colors(ax) == [*viridis(slide.obs["snmf_entropy"].to_numpy()[:-1] / 2), GREY]


@pytest.mark.parametrize("side", [6, 145], ids=["shapes", "bitmap"])
def test_dominant_types_appear_where_they_lie(side):
    slide = fitted("snmf", side=side)
    ax = cf.pl.spatial_proportions(slide, kind="dominant", show=False)
    ax.figure.set_dpi(300)
    colors = legend_colors(ax)
    assert list(colors) == list(slide.obs["snmf"].cat.categories)
    assert list(colors.values()) == slide.uns["snmf_colors"]
    assert colors["Unknown"] == GREY
    expected = to_rgba_array([colors[name] for name in slide.obs["snmf"]])
    np.testing.assert_allclose(to_rgba_array(rendered(ax, slide.obsm["spatial"])), expected, atol=0.02)
    assert ax.yaxis_inverted()


@pytest.mark.parametrize("side", [6, 145], ids=["shapes", "bitmap"])
def test_pies_run_clockwise_from_the_top(side):
    slide = fitted("snmf", side=side)
    slide.obsm["snmf_proportions"].iloc[:] = [0.25, 0.125, 0.125, 0.5]
    ax = cf.pl.spatial_proportions(slide, kind="pies", types=["NK/T", "B"], show=False)
    ax.figure.set_dpi(300)
    colors = legend_colors(ax)
    quarters = np.array([[2.2, -2.2], [2.2, 2.2], [-2.2, 2.2], [-2.2, -2.2]])
    seen = rendered(ax, np.vstack([slide.obsm["spatial"][side + 1] + quarters, slide.obsm["spatial"][-1] + 2]))
    assert seen == [colors[name] for name in ["NK/T", "B", "B", "Other types", "Unknown"]]


def test_a_type_has_one_colour_everywhere(slide):
    subset = slide[slide.obs["snmf"] == "B"]
    alone = legend_colors(cf.pl.spatial_proportions(subset, kind="dominant", show=False))
    assert subset.is_view
    pies = legend_colors(cf.pl.spatial_proportions(slide, kind="pies", show=False))
    assert alone == {"B": pies["B"]}
    assert face_colors(cf.pl.factor_marker_heatmap(slide, key="snmf", show=False)) == [pies[name] for name in TYPES]
    theirs = sc.pl.embedding(slide, "spatial", color="snmf", show=False)
    assert face_colors(theirs) == [pies[name] for name in slide.obs["snmf"]]


def test_a_stored_palette_is_kept_through_a_file(slide, tmp_path):
    # The first is the default of the type that has no category.
    slide.uns["snmf_colors"] = [sc.pl.palettes.default_20[2], "red", "blue", "pink"]
    slide.write_h5ad(tmp_path / "slide.h5ad")
    colors = legend_colors(cf.pl.spatial_proportions(read_h5ad(tmp_path / "slide.h5ad"), kind="pies", show=False))
    assert (colors["NK/T"], colors["B"], colors["Unknown"]) == (sc.pl.palettes.default_20[2], "#0000ff", GREY)
    assert len(set(colors.values())) == 5


def tissue(color):
    """A slide record at half scale: white, with the quarter of high x and low y in `color`."""
    image = np.ones((100, 150, 3))
    image[:62, 62:] = to_rgb(color)
    return {"images": {"hires": image}, "scalefactors": {"tissue_hires_scalef": 0.5, "spot_diameter_fullres": 4}}


def test_the_image_lines_up_with_the_spots(slide):
    slide.uns["spatial"] = {"one": tissue("red")}
    with plt.rc_context({"image.origin": "lower"}):
        ax = cf.pl.spatial_proportions(slide, kind="entropy", show=False)
    assert rendered(ax, [[126, 122], [122, 114], [134, 126]]) == ["#ff0000", "#ffffff", "#ffffff"]
    assert not cf.pl.spatial_proportions(slide, kind="entropy", img=False, show=False).images
    slide.obsm["aligned"] = slide.obsm["spatial"] + 7
    assert not cf.pl.spatial_proportions(slide, kind="entropy", spatial_key="aligned", show=False).images


def test_sections_get_their_own_spots_and_image():
    slide = fitted("snmf", spatial_key="xy", library_key="section")
    slide.obs["section"] = np.arange(slide.n_obs) % 2
    slide.uns["spatial"] = {"1": tissue("blue"), "0": tissue("red")}
    axes = cf.pl.spatial_proportions(slide, types=["B", "NK/T"], show=False)
    assert [ax.get_title() for ax in axes] == ["B, 0", "B, 1", "NK/T, 0", "NK/T, 1"]
    np.testing.assert_array_equal(axes[3].collections[0].get_offsets(), slide.obsm["xy"][1::2])
    assert rendered(axes[0], [[135, 115]]) + rendered(axes[1], [[135, 115]]) == ["#ff0000", "#0000ff"]
    assert rendered(cf.pl.spatial_proportions(slide, types="B", library_id="1", show=False), [[135, 115]]) == [
        "#0000ff"
    ]


def test_slides_are_never_overlaid(slide):
    slide.uns["spatial"] = {"a": tissue("blue"), "b": tissue("red")}
    with pytest.raises(ValueError, match="library_key"):
        cf.pl.spatial_proportions(slide)
    assert cf.pl.spatial_proportions(slide, types="B", library_id="b", show=False).images


def test_a_third_coordinate(slide):
    slide.obs["depth"] = np.arange(slide.n_obs) % 2
    slide.obsm["spatial"] = np.column_stack([slide.obsm["spatial"], slide.obs["depth"]])
    ax = cf.pl.spatial_proportions(slide, types="B", show=False)
    ax.figure.canvas.draw()
    assert ax.name == "3d"
    assert len(ax.collections[0].get_offsets()) == slide.n_obs
    with pytest.raises(ValueError, match="library_key"):
        cf.pl.spatial_proportions(slide, kind="pies")
    with pytest.raises(ValueError, match="projection='3d'"):
        cf.pl.spatial_proportions(slide, types="B", ax=plt.subplots()[1])
    assert len(cf.pl.spatial_proportions(slide, kind="pies", library_key="depth", show=False)) == 2


def test_a_single_empty_spot(slide):
    assert face_colors(cf.pl.spatial_proportions(slide[-1], types="B", show=False)) == [GREY]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "bars"}, "pies"),
        ({"types": ["B", "absent"]}, "NK/T"),
        ({"spatial_key": "absent"}, "spatial_key"),
        ({"spatial_key": "holes"}, "missing"),
        ({"library_key": "absent"}, "library_key"),
        ({"library_id": "absent"}, "no section"),
        ({"img": "lowres"}, "img=False"),
        ({"cmap": "absent"}, "absent"),
        ({"alpha": 2}, "from 0 to 1"),
        ({"alpha": (0, 1), "kind": "pies"}, "for panels"),
        ({"min_share": 1}, "min_share"),
        ({"size": 0}, "positive"),
        ({"ncols": 0}, "ncols"),
        ({"ax": []}, "4 panel"),
    ],
)
def test_spatial_errors_leave_no_figure(slide, options, message):
    slide.obsm["holes"] = np.full((slide.n_obs, 2), np.nan)
    with pytest.raises((KeyError, ValueError), match=message):
        cf.pl.spatial_proportions(slide, **options)
    assert not plt.get_fignums()


def test_confusion_matches_names_with_or_without_cells(cells):
    cells.obs["known"] = cells.obs["anmf"].map(lambda name: None if name == "Unknown" else f"{name.lower()} cells")
    shares = cf.pl.confusion(cells, "known", show=False).images[0].get_array()
    np.testing.assert_array_equal(shares, np.eye(len(shares)))


def test_an_unreliable_type_is_marked_wherever_it_is_named(slide):
    slide.uns["snmf"]["reliability"] = np.array([0.9, 0.9, 0.9, 0.2])
    titles = [panel.get_title() for panel in cf.pl.spatial_proportions(slide, show=False)]
    assert titles == [*TYPES[:3], "B (unreliable)"]
    for kind in ("pies", "dominant"):
        assert "B (unreliable)" in legend_colors(cf.pl.spatial_proportions(slide, kind=kind, show=False))
    assert "B (unreliable)" in texts(cf.pl.colocalization(slide, show=False).get_yticklabels())


def test_opacity_can_follow_the_proportion(slide):
    values = slide.obsm["snmf_proportions"]["B"].to_numpy()[:-1]
    for alpha, expected in [(0.4, 0.4), ((0, 1), values / values.max())]:
        panel = cf.pl.spatial_proportions(slide, types="B", alpha=alpha, show=False)
        assert np.allclose(panel.collections[0].get_facecolor()[:-1, 3], expected, atol=1e-6)


def test_pies_of_many_types_pool_the_thin_slices():
    slide = fitted("snmf", types=[f"type {number}" for number in range(20)])
    pooled, whole = (cf.pl.spatial_proportions(slide, kind="pies", min_share=at, show=False) for at in (None, 0))
    n_pooled, n_whole = (sum(len(pies.get_paths()) for pies in panel.collections) for panel in (pooled, whole))
    assert n_pooled <= 3 * slide.n_obs < n_whole / 4
    assert set(legend_colors(pooled)) & {"Other types", "type 2"} == {"Other types"}


def test_colocalization_is_the_correlation_over_filled_spots(slide):
    image = cf.pl.colocalization(slide, types=TYPES, show=False).images[0].get_array()
    expected = np.corrcoef(slide.obsm["snmf_proportions"].to_numpy()[:-1].T)
    assert np.allclose(image.filled(1), expected, atol=1e-6)
