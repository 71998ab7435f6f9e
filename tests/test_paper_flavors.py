"""Each published procedure against its equations, iteration by iteration."""

from itertools import islice

import equations
import numpy as np
import pytest
import scanpy as sc
from numpy.testing import assert_allclose
from planted import GENES, MARKERS, TYPES, planted_cells

import cellfactor as cf

STEPS = 12


def logged(adata):
    counts = adata.X.toarray().astype(float)
    return np.log1p(counts / counts.sum(axis=1, keepdims=True) * 1e4)


def assert_close(found, expected):
    assert_allclose(found, expected, rtol=2e-3, atol=1e-5 * np.abs(expected).max())


def assert_never_rises(losses):
    assert (np.diff(losses) <= 1e-6 * losses[1:]).all()


@pytest.mark.parametrize("with_reference", [False, True])
@pytest.mark.parametrize("weights", [(50, 1e4, 1e4, 10), (2, 30, 70, 0.5)])
def test_scanmf(cells, device, weights, with_reference):
    X, labels, extra = logged(cells), list(cells.obs["labels"]), {}
    if with_reference:
        reference = planted_cells(60, seed=1)
        X, labels = np.vstack([X, logged(reference)]), labels + list(reference.obs["truth"])
        extra = {"reference": reference, "reference_labels_key": "truth"}
    M = np.array([[gene in MARKERS[name] for name in TYPES] for gene in GENES], float)
    P = np.array([[label == name for name in TYPES] for label in labels], float)
    M[M.sum(axis=1) == 0], P[P.sum(axis=1) == 0] = 1, 1
    A = equations.knn_graph(X, len(X) // 3, mutual=True)
    steps = list(islice(equations.scanmf(X, *equations.uniform_start(X.shape, 4), M, P, A, *weights), STEPS))
    if weights[0] != 50:
        extra |= dict(zip(["sparsity_weight", "marker_weight", "label_weight", "graph_weight"], weights, strict=True))

    for n_iter in (1, 2, STEPS):
        cf.tl.annotate_anmf(
            cells, MARKERS, labels_key="labels", flavor="paper", max_iter=n_iter, tol=0, device=device, **extra
        )
        assert_close(cells.obsm["X_anmf"], steps[n_iter - 1][0][: cells.n_obs])
        assert_close(cells.varm["anmf_loadings"], steps[n_iter - 1][1])
    assert_allclose(cells.uns["anmf"]["loss_history"], [step[2] for step in steps], rtol=1e-4)
    assert_never_rises(cells.uns["anmf"]["loss_history"])


@pytest.mark.parametrize("flavor", ["paper", "nmf", "masked", "gnmf", "rnmf", "rgnmf"])
def test_gpnmf_family(cells, device, flavor):
    X = np.log1p(cells.X.toarray().astype(float))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    weight = float(flavor in {"paper", "gnmf", "rgnmf"})
    cf.tl.gpnmf(cells, 4, flavor=flavor, max_iter=1, device=device)
    start = cells.obsm["X_gpnmf"].astype(float), cells.varm["gpnmf_loadings"].astype(float)
    steps = list(islice(equations.gpnmf_family(X, *start, equations.knn_graph(X, 8, False), weight, flavor), STEPS))

    for n_iter in (1, 2, STEPS):
        cf.tl.gpnmf(cells, 4, flavor=flavor, max_iter=n_iter + 1, tol=0, device=device)
        assert_close(cells.obsm["X_gpnmf"], steps[n_iter - 1][0])
        assert_close(cells.varm["gpnmf_loadings"], steps[n_iter - 1][1])
    assert_allclose(cells.uns["gpnmf"]["loss_history"][1:], [step[2] for step in steps], rtol=1e-4)
    if flavor in {"nmf", "masked", "gnmf"}:
        assert_never_rises(cells.uns["gpnmf"]["loss_history"])


@pytest.mark.parametrize("tau", [0.3, 0.5, 1.0])
def test_snmf(spots, device, tau):
    X = spots.X.toarray().astype(float)
    S = np.eye(len(X)) if tau == 1 else equations.mixing_matrix(spots.obsm["spatial"], tau)
    steps = list(islice(equations.snmf(X, *equations.uniform_start(X.shape, 4), S), STEPS))

    for n_iter in (2, 4, STEPS):
        # The start's trial is as long as the run that follows it.
        cf.tl.snmf_deconvolve(spots, 4, flavor="paper", tau=tau, n_starts=1, max_iter=n_iter // 2, tol=0, device=device)
        H, W, _ = steps[n_iter - 1]
        scale = np.percentile(W, 75, axis=0)
        mixed = S.T @ H * scale
        assert_close(spots.obsm["snmf_proportions"], mixed / mixed.sum(axis=1, keepdims=True))
        assert_close(spots.varm["snmf_loadings"], W / scale)
    assert_allclose(spots.uns["snmf"]["loss_history"], [step[2] for step in steps], rtol=1e-4)
    assert_never_rises(spots.uns["snmf"]["loss_history"])


def test_snmf_goes_on_from_the_best_start(spots):
    X = spots.X.toarray().astype(float)
    rng, finals = np.random.default_rng(0), []
    for _ in range(5):
        steps = list(islice(equations.snmf(X, *equations.uniform_start(X.shape, 4, rng), np.eye(len(X))), 16))
        finals.append((steps[7][2], steps[15][2]))
    cf.tl.snmf_deconvolve(spots, 4, flavor="paper", tau=1, n_starts=5, max_iter=8, tol=0)
    assert spots.uns["snmf"]["loss_history"][-1] == pytest.approx(min(finals)[1], rel=1e-4)
    assert spots.uns["snmf"]["n_iter"] == 6 * 8


def test_a_fit_stops_at_the_first_small_change(cells, device):
    cf.tl.gpnmf(cells, 4, flavor="nmf", tol=1e-3, device=device)
    losses = cells.uns["gpnmf"]["loss_history"]
    changes = np.abs(np.diff(losses)) / losses[:-1]
    assert cells.uns["gpnmf"]["converged"]
    assert changes[-1] < 1e-3 <= changes[:-1].min()


def test_variable_genes_are_scanpys_and_markers_are_kept(cells):
    expected = cells.copy()
    expected.X = logged(cells)
    sc.pp.highly_variable_genes(expected, n_top_genes=30)
    cf.tl.annotate_anmf(cells, {**MARKERS, "A": ["G150"]}, flavor="paper", n_top_genes=30)
    markers = {"G150", *MARKERS["B"], *MARKERS["C"], *MARKERS["D"]}
    assert set(cells.var_names[cells.var["anmf_used"]]) == {*cells.var_names[expected.var["highly_variable"]], *markers}
    assert not cells.varm["anmf_loadings"][~cells.var["anmf_used"]].to_numpy().any()
