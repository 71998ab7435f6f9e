"""Why each group got its name."""

import anndata as ad
import matplotlib.pyplot as plt
import pandas as pd
import pytest
import scanpy as sc
from planted import GENES, MARKERS, planted_cells, snapshot

import cellfactor as cf

OWN = {name: set(GENES[20 * at : 20 * at + 20]) for at, name in enumerate("ABCD")}


@pytest.fixture
def annotated(cells):
    """Nothing names D, and A's list holds a gene that no cell has."""
    counts = cells.X.toarray()
    counts[:, -1] = 0
    cells.X, cells.obs["cluster"] = counts, cells.obs["truth"].cat.rename_categories([0, 1, 2, 3])
    cf.tl.annotate_anmf(cells, {"A": [*MARKERS["A"], GENES[-1]], "B": MARKERS["B"], "C": MARKERS["C"]})
    return cells


def test_markers_support_or_are_missing_and_an_unknown_type_has_its_own_genes(annotated):
    before = snapshot(annotated)
    table = cf.get.evidence(annotated)
    assert snapshot(annotated) == before
    assert table["call"].to_dict() == {"A": "A", "B": "B", "C": "C", "Unknown 1": "Unknown"}
    assert (set(table.loc["A", "supporting"]), table.loc["A", "missing"]) == (set(MARKERS["A"]), [GENES[-1]])
    assert table.loc["A", "unexplained"] == table.loc["Unknown 1", "supporting"] == []
    assert len(table.loc["Unknown 1", "unexplained"]) >= 5
    assert set(table.loc["Unknown 1", "unexplained"]) < OWN["D"]
    means = annotated.obsm["anmf_probabilities"].groupby(annotated.obs["anmf_population"], observed=True).mean()
    for group, row in table.iterrows():
        assert [row["call"], row["runner_up"]] == list(means.loc[group].nlargest(2).index)
        assert [row["probability"], row["runner_up_probability"]] == pytest.approx(
            list(means.loc[group].nlargest(2)), abs=1e-4
        )


def test_clusters_after_logging_subsetting_and_saving(annotated, tmp_path):
    sc.pp.normalize_total(annotated, target_sum=1e4)
    sc.pp.log1p(annotated)
    annotated[annotated.obs["truth"] != "B"].copy().write_h5ad(tmp_path / "cells.h5ad")
    table = cf.get.evidence(ad.read_h5ad(tmp_path / "cells.h5ad"), "cluster", n_genes=3)
    assert table["call"].to_dict() == {0: "A", 2: "C", 3: "Unknown"}
    assert set(table.loc[2, "supporting"]) < set(MARKERS["C"])


def test_a_references_own_genes_stand_in_for_markers(cells):
    cf.tl.annotate_anmf(cells, reference=planted_cells(seed=1), reference_labels_key="truth")
    for name, row in cf.get.evidence(cells).iterrows():
        assert (len(OWN[name] & set(row["supporting"])), row["missing"]) == (10, [])


def test_an_unknown_populations_genes_are_listed_and_drawn(annotated):
    table = cf.get.top_genes(annotated)
    assert set(table["gene"][table["factor"] == "Unknown 1"]) < OWN["D"]
    panel = cf.pl.top_genes(annotated, factors="Unknown", show=False)
    assert (panel.get_title(), len(OWN["D"] & {text.get_text() for text in panel.get_yticklabels()})) == (
        "Unknown 1",
        8,
    )
    plt.close("all")


def test_the_plot_shows_the_table_with_text_as_text(annotated):
    annotated.obs["cluster"] = annotated.obs["cluster"].cat.rename_categories({0: r"$\nonsense$"})
    panel, table = cf.pl.evidence(annotated, "cluster", show=False), cf.get.evidence(annotated, "cluster", n_genes=4)
    panel.figure.canvas.draw()
    assert [bar.get_width() for bar in panel.containers[0]] == pytest.approx(list(table["probability"]))
    assert {", ".join(genes) for genes in table["supporting"]} <= {text.get_text() for text in panel.texts}
    plt.close("all")


def test_errors_name_the_cure(annotated):
    annotated.obs["blank"] = pd.Categorical([None] * annotated.n_obs)
    with pytest.raises(KeyError, match="groupby"):
        cf.get.evidence(annotated, "absent")
    with pytest.raises(ValueError, match="no cell in a group"):
        cf.get.evidence(annotated, "blank")
    with pytest.raises(ValueError, match="default flavor"):
        cf.get.evidence(cf.tl.annotate_anmf(annotated, MARKERS, flavor="paper", copy=True))
