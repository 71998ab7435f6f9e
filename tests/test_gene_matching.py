"""Markers, references, models and masks find their genes under any of their names."""

import anndata as ad
import pandas as pd
import pytest
from planted import GENES, MARKERS, planted_cells

import cellfactor as cf

IDS = [f"ENSG{number:011d}" for number in range(len(GENES))]
NAMINGS = {
    "symbols": (GENES, {}),
    "mouse": ([name.lower() for name in GENES], {}),
    "ids": (IDS, {}),
    "versions": ([f"{name}.{at % 12 + 1}" for at, name in enumerate(IDS)], {"gene_name": GENES}),
    "cellxgene": (IDS, {"feature_name": pd.Categorical(GENES), "feature_length": [str(900 - at) for at in range(160)]}),
    "10x": (GENES, {"gene_ids": IDS, "feature_types": "Gene Expression"}),
    "numbered": ([str(at) for at in range(160)], {"features": GENES}),
}
PAIRS = [("versions", "cellxgene"), ("versions", "ids"), ("ids", "10x"), ("mouse", "cellxgene"), ("numbered", "mouse")]


def named(naming, seed=0):
    cells, (index, columns) = planted_cells(seed=seed), NAMINGS[naming]
    cells.var = pd.DataFrame(columns, index=pd.Index(index))
    return cells


def assert_right(cells):
    assert list(cells.obs["anmf"]) == list(cells.obs["truth"])


@pytest.mark.parametrize("naming", [name for name in NAMINGS if name != "ids"])
def test_markers_and_masks_by_symbol(naming):
    cells = named(naming)
    cf.tl.annotate_anmf(cells, MARKERS, mask_var=GENES[:100])
    assert_right(cells)
    assert list(cells.var["anmf_used"]) == [at < 100 for at in range(160)]
    assert set(cf.get.top_genes(cells)["gene"].str.upper()) <= set(GENES)


@pytest.mark.parametrize(("first", "second"), PAIRS + [pair[::-1] for pair in PAIRS])
def test_references_and_models_on_the_names_that_are_shared(first, second, tmp_path):
    cells, reference = named(first), named(second, 1)[:, ::-1].copy()
    cf.tl.annotate_anmf(cells, reference=reference, reference_labels_key="truth")
    assert_right(cells)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    cf.save_model(cells, tmp_path / "model.h5ad")
    cf.tl.project(reference, cf.read_model(tmp_path / "model.h5ad"))
    assert_right(reference)
    assert not len(reference.uns["anmf"]["missing_genes"])


def test_what_was_matched_is_recorded():
    cells = named("versions")
    cf.tl.annotate_anmf(cells, {"A": [GENES[0], IDS[1]]}, reference=named("symbols"), reference_labels_key="truth")
    record = cells.uns["anmf"]
    assert record["reference_matched_on"] == "gene_name"
    assert record["reference_matches"].iloc[0].tolist() == [GENES[0], f"{IDS[0]}.1", "gene_name"]
    assert record["marker_matches"][["marker", "gene", "by"]].to_numpy().tolist() == [
        [GENES[0], f"{IDS[0]}.1", "gene_name"],
        [IDS[1], f"{IDS[1]}.2", "name"],
    ]


def test_row_numbers_are_no_names():
    cells, reference = named("numbered"), named("numbered", 1)[:, ::-1].copy()
    reference.var_names = cells.var_names
    cf.tl.annotate_anmf(cells, reference=reference, reference_labels_key="truth")
    assert_right(cells)


def test_nothing_shared():
    with pytest.raises(ValueError, match="shares only 0 genes.*same kind of gene name"):
        cf.tl.annotate_anmf(named("ids"), reference=named("symbols"), reference_labels_key="truth")
    with pytest.raises(ValueError, match="None of the positive markers.*same kind of gene name"):
        cf.tl.annotate_anmf(named("ids"), MARKERS)


def matched(markers, genes):
    adata = ad.AnnData(var=pd.DataFrame(index=[*genes, "ACTB"]))
    cf.pp.marker_matrix(adata, {"type": markers, "other": ["ACTB"]})
    weights = adata.varm["markers"].get("type", pd.Series())
    return weights[weights != 0].to_dict()


@pytest.mark.parametrize(
    ("marker", "right", "wrong"),
    [
        ("CD3", "CD3D CD3E CD3G", "CD4"),
        ("cd8", "CD8A CD8B", ""),
        ("CD8", "Cd8a Cd8b1", ""),
        ("CD56", "NCAM1", ""),
        ("CD62L", "SELL", ""),
        ("CD127", "IL7R", ""),
        ("HLA-DR", "HLA-DRA HLA-DRB1", "HLA-A"),
        ("IgD", "IGHD", ""),
        ("IgM", "IGHM", "CD40LG"),
        ("CD20", "MS4A1", "KRT20"),
        ("CD25", "IL2RA", "ISG20"),
        ("PD1", "PDCD1", "SNCA"),
        ("α-SMA", "ACTA2", "SMN1"),
        ("SDPR", "CAVIN2", ""),
        ("CAVIN2", "SDPR", ""),
    ],
)
def test_proteins_and_old_symbols(marker, right, wrong):
    with pytest.warns(UserWarning, match=f"under another name: '{marker} as {right.split()[0]}"):
        assert matched([marker], (right + " " + wrong).split()) == dict.fromkeys(right.split(), 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("marker", "gene"), [("SDPR", "SDPR"), ("CD20", "Cd20"), ("HLA-DRA", "HLA.DRA")])
def test_a_name_that_the_data_has_wins(marker, gene):
    assert matched([marker], [gene, "CAVIN2", "MS4A1"]) == {gene: 1}


@pytest.mark.parametrize("genes", [["SLC16A1", "MCTS1"], ["MCTS1"]])
def test_an_ambiguous_alias_is_reported_and_not_guessed(genes):
    with pytest.warns(UserWarning, match=r"several genes.*MCT1 \(.*MCTS1 or SLC16A1"):
        assert matched(["MCT1"], genes) == {}


def test_isoforms_and_contradictions_say_nothing():
    with pytest.warns(UserWarning, match="not in the data: 'CD45RA'"):
        assert matched(["CD45RA", "IL2RA", "CD25-", "CD4", "CD8-"], ["PTPRC", "IL2RA", "CD4", "CD8A"]) == {
            "CD4": 1,
            "CD8A": -1,
        }


def test_a_reference_with_older_symbols():
    cells, reference = planted_cells(), planted_cells(seed=1)
    cells.var_names, reference.var_names = ["CAVIN2", "SELL", *GENES[2:]], ["SDPR", "SELL", "CD62L", *GENES[3:]]
    cf.tl.annotate_anmf(cells, reference=reference, reference_labels_key="truth")
    assert cells.uns["anmf"]["reference_matches"].to_numpy().tolist() == [["SDPR", "CAVIN2", "alias"]]
