"""Types within types."""

import numpy as np
import pytest
from planted import GENES, MARKERS, planted_cells, snapshot

import cellfactor as cf


def calls_by_type(adata):
    return {name: set(calls) for name, calls in adata.obs["anmf"].groupby(adata.obs["truth"], observed=True)}


def test_subtypes_that_cannot_be_told_apart_get_their_parents_name(cells):
    markers = {"A1": MARKERS["A"], "A2": MARKERS["A"], **{name: MARKERS[name] for name in "BCD"}}
    flat = cf.tl.annotate_anmf(cells, markers, copy=True)
    assert flat.obs["anmf_confidence"][flat.obs["truth"] == "A"].max() < 0.6
    cf.tl.annotate_anmf(cells, markers, hierarchy={"AB": {"A": ["A1", "A2"], "B": []}})
    for found in cells, cf.tl.project(planted_cells(seed=2), cells, copy=True):
        assert calls_by_type(found) == {name: {name} for name in "ABCD"}
        table, rows = found.obsm["anmf_probabilities"], found.obs["truth"] == "A"
        assert sorted(table) == ["A1", "A2", "B", "C", "D", "Unknown"]
        np.testing.assert_allclose(found.obs["anmf_confidence"][rows], (table["A1"] + table["A2"])[rows], atol=1e-5)
    assert cf.get.evidence(cells).loc["A", "supporting"] != []


@pytest.mark.parametrize("hierarchy", [None, {"AB": ["A", "B"]}])
def test_a_parent_beside_its_subtypes_does_not_swallow_them(cells, hierarchy):
    counts = cells.X.toarray()
    rows = cells.obs["truth"].isin(["A", "B"]).to_numpy()
    counts[np.ix_(rows, range(100, 104))] += np.random.default_rng(0).poisson(12, (rows.sum(), 4))
    cells.X, shared = counts, GENES[100:104]
    markers = {**MARKERS, "AB": shared, "A": shared + MARKERS["A"], "B": shared + MARKERS["B"]}
    cf.tl.annotate_anmf(cells, markers, hierarchy=hierarchy)
    assert calls_by_type(cells) == {name: {name} for name in "ABCD"}


def test_a_references_columns_make_a_hierarchy(cells):
    reference = planted_cells(800, seed=1)
    halves = np.random.default_rng(0).choice(["1", "2"], 800)
    reference.obs["fine"] = np.where(reference.obs["truth"] == "A", np.char.add("A", halves), reference.obs["truth"])
    cf.tl.annotate_anmf(cells, reference=reference, reference_labels_key=["truth", "fine"])
    assert (cells.obs["anmf"].astype(str) == cells.obs["truth"]).mean() > 0.95
    assert {"A1", "A2"} < set(cells.obsm["anmf_probabilities"])


@pytest.mark.parametrize("hierarchy", [{"A": ["B"], "B": ["A"]}, {"X": ["A", "B"], "Y": ["A", "C"]}, ["A", "B"]])
def test_what_is_no_tree_is_refused(cells, hierarchy):
    before = snapshot(cells)
    with pytest.raises((ValueError, TypeError), match="hierarchy"):
        cf.tl.annotate_anmf(cells, MARKERS, hierarchy=hierarchy)
    assert snapshot(cells) == before
