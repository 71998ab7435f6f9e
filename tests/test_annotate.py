"""The default annotation, on planted types and on the blood cells that come with scanpy."""

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData, concat
from planted import GENES, MARKERS, TYPES, planted_cells, signatures
from scipy import sparse

import cellfactor as cf


def accuracy(adata, rows=slice(None)):
    return np.mean(adata.obs["anmf"].to_numpy(str)[rows] == adata.obs["truth"].to_numpy(str)[rows])


def other_platform(adata, seed=1):
    """Capture each gene at a rate of its own."""
    rng = np.random.default_rng(seed)
    counts = rng.binomial(adata.X.toarray().astype(int), rng.uniform(0.2, 1, adata.n_vars))
    return AnnData(sparse.csr_matrix(counts), adata.obs, adata.var)


def evidence(kinds, cells, without=None):
    reference = other_platform(planted_cells(seed=1))
    cells.obs["labels"] = cells.obs["labels"].where(cells.obs["labels"] != without)
    options = {
        "markers": {"markers": {name: genes for name, genes in MARKERS.items() if name != without}},
        "labels": {"labels_key": "labels"},
        "reference": {"reference": reference[reference.obs["truth"] != without], "reference_labels_key": "truth"},
    }
    return {name: value for kind in kinds.split() for name, value in options[kind].items()}


KINDS = ["markers", "labels", "reference", "markers labels", "markers reference", "markers labels reference"]


@pytest.mark.parametrize("kinds", KINDS)
@pytest.mark.parametrize("n_cells", [100, 600])
def test_any_evidence_finds_the_types(kinds, n_cells):
    cells = planted_cells(n_cells)
    cf.tl.annotate_anmf(cells, **evidence(kinds, cells))
    assert accuracy(cells) > 0.98
    assert cells.uns["anmf"]["converged"]


@pytest.mark.parametrize("kinds", KINDS)
def test_a_type_that_nothing_names_is_unknown(cells, kinds):
    cf.tl.annotate_anmf(cells, **evidence(kinds, cells, without="D"))
    hidden = (cells.obs["truth"] == "D").to_numpy()
    assert (cells.obs["anmf"][hidden] == "Unknown").mean() > 0.95
    assert accuracy(cells, ~hidden) > 0.98
    assert cells.obs["anmf_confidence"][hidden].mean() > 0.9


@pytest.mark.parametrize("kinds", ["markers", "reference"])
def test_a_small_named_type_is_not_lost_to_an_unknown_one(kinds):
    cells = planted_cells(800)
    cells = cells[(cells.obs["truth"] != "C") | (np.cumsum(cells.obs["truth"] == "C") <= 6)].copy()
    cf.tl.annotate_anmf(cells, **evidence(kinds, cells, without="D"))
    assert (cells.obs["anmf"][cells.obs["truth"] == "C"] == "C").all()


@pytest.mark.parametrize("kinds", ["markers", "reference", "markers reference"])
@pytest.mark.parametrize("present", ["ABC", "AB", "A"])
def test_types_that_the_sample_lacks_get_no_cells(kinds, present):
    cells = planted_cells(600)
    cells = cells[cells.obs["truth"].isin(list(present))].copy()
    cf.tl.annotate_anmf(cells, **evidence(kinds, cells))
    assert set(cells.obs["anmf"].cat.categories) == set(present)
    assert accuracy(cells) > 0.98


@pytest.mark.parametrize("kinds", ["reference", "labels"])
def test_markers_add_the_type_that_other_evidence_lacks(cells, kinds):
    cf.tl.annotate_anmf(cells, MARKERS, **evidence(kinds, cells, without="D"))
    assert accuracy(cells) > 0.98


def test_a_database_of_absent_and_overlapping_types(cells):
    rng = np.random.default_rng(0)
    database = {f"absent {number}": list(rng.choice(GENES, rng.integers(2, 30), replace=False)) for number in range(40)}
    database |= {name: [*GENES[20 * at : 20 * at + 12], *rng.choice(GENES, 6)] for at, name in enumerate(TYPES)}
    cf.tl.annotate_anmf(cells, database)
    assert accuracy(cells) > 0.98


def test_negative_markers_tell_types_apart(cells):
    shared = MARKERS["A"] + MARKERS["B"]
    rows = [(name, gene, 1) for name in "AB" for gene in shared] + [("C", g, 1) for g in MARKERS["C"]]
    rows += [("D", gene, 1) for gene in MARKERS["D"]]
    rows += [("A", gene, -1) for gene in GENES[25:35]] + [("B", gene, -1) for gene in GENES[5:15]]
    cf.tl.annotate_anmf(cells, pd.DataFrame(rows, columns=["cell_type", "gene", "weight"]))
    assert accuracy(cells) > 0.98


def test_own_labels_are_kept_and_wrong_ones_flagged(cells):
    labels = cells.obs["labels"].astype(object)
    wrong = labels.index[labels == "A"][0]
    labels[wrong] = "B"
    cells.obs["labels"] = labels
    cf.tl.annotate_anmf(cells, MARKERS, labels_key="labels")
    assert (cells.obs["anmf"].astype(object) == labels)[labels.notna()].all()
    assert list(cells.obs_names[cells.obs["anmf_disputed"]]) == [wrong]
    assert cells.obs.loc[wrong, "anmf_confidence"] < 0.2
    cf.tl.annotate_anmf(cells, MARKERS)
    assert "anmf_disputed" not in cells.obs


def test_spellings_of_one_type_are_merged(cells):
    cells.obs["labels"] = (
        cells.obs["labels"].cat.rename_categories(lambda name: f"Type {name}").cat.add_categories("no")
    )
    cf.tl.annotate_anmf(cells, {f"type  {name.lower()}": genes for name, genes in MARKERS.items()}, labels_key="labels")
    assert list(cells.uns["anmf"]["factors"]) == [f"Type {name}" for name in TYPES]


@pytest.mark.parametrize("kinds", ["markers", "reference"])
def test_orthologues_pair_genes_with_other_names(cells, kinds):
    table = pd.DataFrame({"human": GENES, "mouse": [f"m{name}" for name in GENES], "identity": 0.9})
    cells.var_names = table["mouse"].to_numpy()
    cf.tl.annotate_anmf(cells, orthologues=table, **evidence(kinds, cells))
    assert accuracy(cells) > 0.98


def test_labels_carry_to_another_batch():
    cells = planted_cells(600)
    second = np.arange(600) >= 300
    counts = cells.X.toarray()
    counts[second, 100:130] = np.random.default_rng(0).poisson(15, (300, 30))
    cells.X, cells.obs["batch"], cells.obs["labels"] = counts, second, cells.obs["labels"].where(~second)
    cf.tl.annotate_anmf(cells, labels_key="labels", batch_key="batch")
    assert accuracy(cells) > 0.98


def test_the_loadings_are_the_profiles_of_the_types(cells):
    cf.tl.annotate_anmf(cells, MARKERS)
    counts = cells.X.toarray().astype(float)
    logged = pd.DataFrame(np.log1p(counts / counts.sum(axis=1, keepdims=True) * 1e4))
    means = logged.groupby(cells.obs["truth"].to_numpy(str)).mean()
    np.testing.assert_allclose(cells.varm["anmf_loadings"].T, means, atol=0.05)
    assert (np.array(TYPES)[cells.obsm["X_anmf"].argmax(axis=1)] == cells.obs["anmf"]).all()
    assert cf.metrics.marker_accuracy(cells) == 1


def test_a_sketch_learns_for_all_cells(monkeypatch):
    monkeypatch.setattr("cellfactor.geometry._sketch.SKETCH_SIZE", 200)
    cells = planted_cells(1000)
    cf.tl.annotate_anmf(cells, **evidence("markers labels", cells))
    assert accuracy(cells) > 0.98


def test_the_papers_search_repairs_weights(cells):
    small = cells[:80].copy()
    small.obs["labels"] = small.obs["truth"].where(np.arange(80) < 40)
    options = {"labels_key": "labels", "flavor": "paper", "graph_weight": 1e6, "max_iter": 15}
    assert accuracy(cf.tl.annotate_anmf(small, copy=True, **options)) < 0.7
    cf.tl.annotate_anmf(small, search_weights=True, **options)
    assert accuracy(small) > 0.9
    assert small.uns["anmf"]["params"]["graph_weight"] < 400


BLOOD_MARKERS = {
    "B": ["CD79A", "CD79B", "MS4A1"],
    "Myeloid": ["FCER1A", "CST3", "LYZ", "LST1", "AIF1"],
    "NK": ["GNLY", "NKG7", "GZMB", "FGFBP2"],
    "Progenitor": ["PRSS57", "SPINK2", "EGFL7"],
    "T": ["CD3D", "CD3E", "CD2", "IL32"],
}


@pytest.fixture
def blood():
    adata = sc.datasets.pbmc68k_reduced()
    names = {
        "CD14+ Monocyte": "Myeloid",
        "Dendritic": "Myeloid",
        "CD19+ B": "B",
        "CD34+": "Progenitor",
        "CD56+ NK": "NK",
    }
    adata.obs["truth"] = [names.get(label, "T") for label in adata.obs["bulk_labels"]]
    return adata


def test_real_cells_with_any_number_of_iterations(blood):
    cf.tl.annotate_anmf(blood, BLOOD_MARKERS, use_raw=True)
    assert accuracy(blood) > 0.92
    assert cf.metrics.calibration_error(blood.obs["truth"], blood.obs["anmf"], blood.obs["anmf_confidence"]) < 0.06
    longer = cf.tl.annotate_anmf(blood, BLOOD_MARKERS, use_raw=True, max_iter=1000, tol=0, copy=True)
    assert (longer.obs["anmf"] == blood.obs["anmf"]).mean() > 0.995


def test_real_cells_of_a_hidden_type(blood):
    cf.tl.annotate_anmf(blood, {name: genes for name, genes in BLOOD_MARKERS.items() if name != "B"}, use_raw=True)
    assert (blood.obs["anmf"][blood.obs["truth"] == "B"] == "Unknown").mean() > 0.8


def test_counts_and_cpm_and_logs_give_the_same_probabilities(cells):
    expected = cf.tl.annotate_anmf(cells, MARKERS, copy=True).obsm["anmf_probabilities"]
    for transform in (lambda adata: sc.pp.normalize_total(adata, target_sum=1e6), sc.pp.log1p):
        transform(cells)
        found = cf.tl.annotate_anmf(cells, MARKERS, copy=True).obsm["anmf_probabilities"]
        np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize("kinds", KINDS)
def test_the_confidence_is_the_probability_of_the_call(cells, kinds):
    cf.tl.annotate_anmf(cells, **evidence(kinds, cells, without="D"))
    table = cells.obsm["anmf_probabilities"]
    assert sorted(table) == ["A", "B", "C", "Unknown"]
    np.testing.assert_allclose(table.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(cells.obs["anmf_confidence"], table.max(axis=1), atol=1e-6)
    assert (table.idxmax(axis=1) == cells.obs["anmf"]).all()


def test_a_table_of_profiles_is_a_reference(cells):
    cf.tl.annotate_anmf(cells, reference=pd.DataFrame(signatures().T * 1e6, GENES, TYPES).drop(columns="D"))
    assert (cells.obs["anmf"].astype(str) == cells.obs["truth"].astype(str).replace("D", "Unknown")).mean() > 0.98


def test_a_reference_of_studies_that_hold_different_types(cells):
    studies = {"one": other_platform(planted_cells(seed=1), 1), "two": other_platform(planted_cells(seed=2), 2)}
    parts = {
        name: study[study.obs["truth"] != lacks] for (name, study), lacks in zip(studies.items(), "AD", strict=True)
    }
    reference = concat(parts, label="study", index_unique="-")
    cf.tl.annotate_anmf(cells, reference=reference, reference_labels_key="truth", reference_batch_key="study")
    assert accuracy(cells) > 0.98


def test_each_cluster_gets_one_name(cells):
    clusters = cells.obs["truth"].map(dict(zip(TYPES, "0123", strict=True))).astype(object)
    stray, left_out = cells.obs_names[cells.obs["truth"] == "A"][:2]
    clusters[stray], clusters[left_out] = "1", None
    cells.obs["leiden"] = clusters
    cf.tl.annotate_anmf(cells, groupby="leiden", **evidence("markers", cells, without="D"))
    expected = clusters.map({"0": "A", "1": "B", "2": "C"}).fillna("Unknown")
    assert (cells.obs["anmf_group"] == expected).all()
    assert cells.obs["anmf"][stray] == "A"
    assert "anmf_group" not in cf.tl.project(planted_cells(), cells, copy=True).obs


def test_labels_on_copies_of_one_cell_do_not_lose_its_type_to_an_unlabelled_one(blood):
    rng, truth = np.random.default_rng(0), blood.obs["truth"].to_numpy(str)
    labelled = [np.argmax(truth == name) for name in ("T", "Myeloid", "B")]
    rows = np.concatenate([rng.integers(0, blood.n_obs, 3000), np.repeat(labelled, 15)])
    obs = pd.DataFrame({"truth": truth[rows]}, index=np.arange(len(rows)).astype(str))
    obs["labels"] = obs["truth"].where(np.isin(rows, labelled))
    cells = AnnData(sparse.csr_matrix(rng.poisson(np.expm1(blood.raw.X[rows].toarray()))), obs, blood.raw.var[[]])
    cf.tl.annotate_anmf(cells, BLOOD_MARKERS, labels_key="labels")
    assert accuracy(cells, obs["truth"] == "T") > 0.7
