"""Annotation where the right answer is "nothing here", or must not depend on what else the sample holds."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData, concat
from planted import GENES, MARKERS, TYPES, planted_cells, signatures, with_background
from scipy import sparse

import cellfactor as cf

EVIDENCE = {
    "markers": {"markers": MARKERS},
    "reference": {"reference": planted_cells(seed=1), "reference_labels_key": "truth"},
}


def drawn(rates, n_cells, depth):
    counts = np.random.default_rng(0).poisson(rates / rates.sum() * depth, (n_cells, len(GENES)))
    obs = pd.DataFrame(index=[f"drawn{number}" for number in range(n_cells)])
    return AnnData(sparse.csr_matrix(counts.astype(np.float32)), obs, pd.DataFrame(index=GENES))


def other_tissue():
    """Three types with high genes of their own. The first shares one marker with A."""
    rates = np.tile(signatures().min(axis=0), (3, 1))
    for at in range(3):
        rates[at, 80 + 20 * at : 100 + 20 * at] *= 30
    rates[0, 0] *= 10
    rates[:, 1:80] /= 10
    return concat([drawn(row, 80, 400) for row in rates], index_unique="-")


def surely_named(adata):
    return ((adata.obs["anmf"] != "Unknown") & (adata.obs["anmf_confidence"] >= 0.8)).mean()


@pytest.mark.parametrize("kind", EVIDENCE)
def test_another_tissue_is_unknown_and_its_types_are_numbered(kind):
    fitted = cf.tl.annotate_anmf(planted_cells(), copy=True, **EVIDENCE[kind])
    for found in (
        cf.tl.annotate_anmf(other_tissue(), copy=True, **EVIDENCE[kind]),
        cf.tl.project(other_tissue(), fitted, copy=True),
    ):
        assert (found.obs["anmf"] == "Unknown").all()
        assert found.obs["anmf_population"].value_counts().to_dict() == {f"Unknown {number}": 80 for number in "123"}
        assert sorted(found.uns["anmf"]["dropped_types"]) == TYPES


@pytest.mark.parametrize("kind", EVIDENCE)
def test_noise_around_the_mean_profile_is_not_surely_named(kind):
    noise = drawn(signatures().mean(axis=0), 300, 400)
    assert surely_named(cf.tl.annotate_anmf(noise, copy=True, **EVIDENCE[kind])) < 0.02


def test_a_shuffled_reference_names_nothing_surely(cells):
    reference = planted_cells(seed=1)
    reference.obs["truth"] = np.random.default_rng(0).permutation(reference.obs["truth"])
    assert surely_named(cf.tl.annotate_anmf(cells, reference=reference, reference_labels_key="truth", copy=True)) < 0.02


@pytest.mark.parametrize("kind", EVIDENCE)
@pytest.mark.parametrize("n_cells", [1, 2, 5, 20])
def test_a_few_cells_get_no_wrong_name(cells, kind, n_cells):
    few = cf.tl.annotate_anmf(cells[:n_cells], copy=True, **EVIDENCE[kind]).obs
    named = few["anmf"] != "Unknown"
    assert named.mean() >= 0.5
    assert (few["anmf"].astype(str) == few["truth"].astype(str))[named].all()


def test_empty_droplets_are_not_named_and_change_nothing():
    cells = with_background(planted_cells(), 2000)
    rates = np.asarray(cells.X.sum(axis=0), float).ravel()
    droplets = sparse.csr_matrix(np.random.default_rng(0).multinomial(20, rates / rates.sum(), 5000), dtype=np.float32)
    both = AnnData(sparse.vstack([cells.X, droplets], format="csr"), var=cells.var)
    calls = cf.tl.annotate_anmf(both, MARKERS, copy=True).obs["anmf"].to_numpy(str)
    assert (calls[: cells.n_obs] == cells.obs["truth"]).all()
    assert (calls[cells.n_obs :] == "Unknown").all()


def test_markers_that_a_panel_lacked_do_not_count_against_a_type_later():
    unmeasured = {name: [*genes, *(f"{name}{number}X" for number in range(20))] for name, genes in MARKERS.items()}
    with pytest.warns(UserWarning, match="marker"):
        fitted = cf.tl.annotate_anmf(planted_cells(), unmeasured, reference_weight=0.1, copy=True)
    new = cf.tl.project(with_background(planted_cells(seed=3), 10_000), fitted, copy=True)
    assert (new.obs["anmf"].astype(str) == new.obs["truth"]).mean() > 0.98


def test_one_known_type_does_not_name_the_others(cells):
    cells.obs["one"] = cells.obs["truth"].where(cells.obs_names == cells.obs_names[cells.obs["truth"] == "A"][0])
    reference = planted_cells(seed=1)
    only_a = {"reference": reference[reference.obs["truth"] == "A"], "reference_labels_key": "truth"}
    truth = cells.obs["truth"].astype(str)
    for evidence in {"labels_key": "one"}, only_a:
        alone = cf.tl.annotate_anmf(cells, copy=True, **evidence).obs["anmf"]
        assert (alone == truth.where(truth == "A", "Unknown")).mean() > 0.98
        assert (cf.tl.annotate_anmf(cells, MARKERS, copy=True, **evidence).obs["anmf"] == truth).mean() > 0.98


def test_a_type_with_two_distant_forms_is_not_taken_for_a_state():
    rates = signatures()[[0, 0, 1, 2]]
    rates[0, 80:120] *= 100
    rates[1, 120:160] *= 100
    rates[:2, :20] *= 5
    rates[2:, :20] /= 10
    rates[:, 60:80] /= 100
    cells = concat([drawn(row, n, 2000) for row, n in zip(rates, (40, 40, 240, 10), strict=True)], index_unique="-")
    markers = {**MARKERS, "half on in one form": [*GENES[80:83], *GENES[66:69]]}
    assert (cf.tl.annotate_anmf(cells, markers, copy=True).obs["anmf"][:80] == "A").all()
