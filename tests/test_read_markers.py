import csv
import datetime as dt
import gzip
import json

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from openpyxl import Workbook
from planted import MARKERS

import cellfactor as cf
from cellfactor.markers import marker_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::DeprecationWarning:cellfactor")

CLEAN = {"B cell": ["CD19", "MS4A1"], "Müller glia": ["RLBP1", "GLUL"]}
LONG = "cell_type,gene\nB cell,CD19\nB cell,MS4A1\nMüller glia,RLBP1\nMüller glia,GLUL\n"
WIDE = "B cell,Müller glia\nCD19,RLBP1\nMS4A1,GLUL\n"
BODY = LONG.partition("\n")[2]
PANGLAO = """species\tofficial gene symbol\tcell type\tgene type\torgan
Mm Hs\tINS\tBeta cells\tcoding\tPancreas
Mm\tINS2\tBeta cells\tcoding\tPancreas
Hs\tSFTPC\tAT2\tcoding\tLungs
Mm Hs\tALB\tHepatocytes\tcoding\tLiver
"""


def listed(table):
    """Each type's genes, with a minus before the negative ones."""
    assert list(table) == ["cell_type", "gene", "weight"]
    signed = table["weight"].map({1: "", -1: "-"}) + table["gene"]
    return signed.groupby(table["cell_type"]).agg(list).to_dict()


@pytest.fixture
def read(tmp_path):
    """Write text, bytes or a workbook's sheets to a file, and read it."""

    def read(content, suffix="csv", **options):
        path = tmp_path / f"markers.{suffix}"
        if suffix == "xlsx":
            book = Workbook()
            for name, rows in (content if isinstance(content, dict) else {"only": content}).items():
                sheet = book.create_sheet(name)
                for row in rows:
                    sheet.append(row)
            book.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return listed(cf.read_markers(path, **options))

    return read


def cells_of(text):
    return [line.split(",") for line in text.splitlines()]


@pytest.mark.parametrize("clean", [LONG, WIDE], ids=["long", "wide"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: text.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("ü", "u\u0308").replace(" ", "\xa0"),
        lambda text: "Table 2: markers, by type\n\n" + text.replace("\n", "\n\n"),
        lambda text: "Markers,\n,\n" + text + ",\n",
        lambda text: "# exported\n" + text.replace(",", " , ").replace("\n", ",\n"),
        lambda text: "".join(f",{line}\n" for line in text.splitlines()),
        lambda text: "".join(f"{at or ''},{line}\n" for at, line in enumerate(text.splitlines())),
        lambda text: "".join(f"{f'{at},' if at else ''}{line}\n" for at, line in enumerate(text.splitlines())),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_however_a_table_was_saved(read, clean, save):
    assert read(save(clean)) == CLEAN


@pytest.mark.parametrize(
    ("content", "suffix"),
    [
        (BODY, "csv"),
        ("CELL TYPE,Gene Symbol\n" + BODY, "csv"),
        ("lineage,gene\n" + BODY, "csv"),
        (LONG + "B  cell,cd19\n" + LONG, "csv"),
        ('type;markers\nB cell;CD19, MS4A1,\nMüller glia;"RLBP1\nGLUL"\n', "csv"),
        ("type,markers\nB cell,CD19 MS4A1\nMüller glia,RLBP1|GLUL\n", "csv"),
        ("type,markers\nB cell,CD19,MS4A1\nMüller glia,RLBP1,GLUL\n", "csv"),
        (WIDE + "NA,NA\n", "csv"),
        (WIDE.replace("RLBP1", "RLBP1,a note"), "csv"),
        ("B cell,Müller glia,Reference\nCD19,RLBP1,Smith2019\nMS4A1,GLUL,Li2020\n", "csv"),
        ("B cell\tabout B\tCD19\tMS4A1\nMüller glia\t\tRLBP1\tGLUL\t\n", "gmt"),
        (json.dumps(CLEAN), "json"),
        (json.dumps({"version": 2, "markers": CLEAN}), "json"),
        (json.dumps([{"name": name, "genes": genes} for name, genes in CLEAN.items()]), "json"),
        (json.dumps({"cell_type": list(CLEAN), "genes": list(CLEAN.values())}), "json"),
        ('{"B cell": ["CD19"], "Müller glia": ["RLBP1", "GLUL"], "B cell": ["MS4A1"]}', "json"),
        ([["A title"], [], *cells_of(LONG)], "xlsx"),
        ({"cover": [["About this file"]], "table": cells_of(WIDE)}, "xlsx"),
        ({"cover": [["About this file"]], "table": cells_of(LONG)}, "xlsx"),
    ],
)
def test_every_form_gives_the_same_table(read, content, suffix):
    assert read(content, suffix) == CLEAN


def test_sctype(read):
    rows = [
        ["tissueType", "cellName", "geneSymbolmore1", "geneSymbolmore2", "shortName"],
        ["Blood", "Plasma", "SDC1,SDC1, CD19", "MS4A1,CD19", "P"],
        ["Blood", "T", "CD3E", None, "T"],
        ["Liver", "Hepatocyte", "ALB", None, "H"],
    ]
    blood = {"Plasma": ["SDC1", "-MS4A1"], "T": ["CD3E"]}
    assert read(rows, "xlsx", tissue="BLOOD") == blood
    with pytest.warns(UserWarning, match="no species column"):
        assert read(rows, "xlsx", tissue="blood", species="human") == blood


def test_cellmarker(read):
    rows = cells_of(
        "species,tissue_class,tissue_type,cancer_type,cell_type,cell_name,marker,Symbol,Genename\n"
        "Mouse,Skin,Dermis,Normal,Normal cell,Macrophage,F4/80,Adgre1,a receptor\n"
        "Mouse,Skin,Skin,Normal,Normal cell,T cell,CD4,,\n"
        "Mouse,Skin,Skin,Melanoma,Cancer cell,Tumour,Mlana,Mlana,an antigen\n"
        "Mouse,Eye,Eye,Retinoblastoma,Cancer cell,Cone,Arr3,Arr3,an arrestin\n"
    )
    normal = {"Macrophage": ["Adgre1"], "T cell": ["CD4"]}
    assert read(rows, "xlsx", tissue="skin", species="Mus musculus") == normal
    assert list(read(rows, "xlsx", tissue="dermis")) == ["Macrophage"]
    assert read(rows, "xlsx", tissue="all", cancer="melanoma") == normal | {"Tumour": ["Mlana"]}
    assert len(read(rows, "xlsx", tissue="all", cancer=True)) == 4
    with pytest.warns(UserWarning, match="cancer=True"):
        assert read(rows, "xlsx", tissue="eye") == {"Cone": ["Arr3"]}


def test_panglaodb(read):
    assert read(PANGLAO, "tsv", tissue=["pancreas", "lung"], species="human") == {
        "Beta cells": ["INS"],
        "AT2": ["SFTPC"],
    }
    assert read(PANGLAO, "tsv", tissue="Pancreas", species="MOUSE") == {"Beta cells": ["INS", "INS2"]}
    with pytest.warns(UserWarning, match="pooled: 'Liver', 'Lungs', 'Pancreas'"):
        assert len(read(PANGLAO, "tsv", species=["Hs", "Mm"])) == 3


@pytest.mark.parametrize("form", [{}, {"sep": ";", "decimal": ","}, {"sep": " ", "index_label": False}])
def test_seurat_results_are_reduced(read, form):
    results = pd.DataFrame(
        {
            "avg_log2FC": [1.5, 2.5, 3.5, -4.5, 5.5, 1.5],
            "p_val_adj": [1e-5, 1e-9, 1e-9, 0, 0.9, 0.01],
            "cluster": [0, 0, 0, 0, 1, 1],
            "gene": ["Third", "Second", "First", "Down", "Chance", "Only"],
        }
    )
    expected = {"0": ["Second", "First"], "1": ["Only"]}
    assert read(results.to_csv(**form), n_top=2) == expected
    assert read(results.set_index("gene").rename_axis(None).to_csv(**form), n_top=2) == expected


def test_an_unnamed_last_column_shifts_nothing(read):
    assert read("gene,cluster,weight,\nCD19,B,1,7\nCD3E,T,1,8\n") == {"B": ["CD19"], "T": ["CD3E"]}


@pytest.mark.parametrize(
    ("content", "suffix"),
    [
        ("type,gene,weight\nB,CD19,0.5\nB,CD3E,-2\nB,ALB,0\n", "csv"),
        ("type,gene,direction\nB,CD19,Positive\nB,CD3E,-\n", "csv"),
        ("type,genes\nB,CD19+;CD3E-\n", "csv"),
        ('{"B": {"Positive": ["CD19"], "negative": "CD3E"}}', "json"),
    ],
)
def test_negative_markers(read, content, suffix):
    assert read(content, suffix) == {"B": ["CD19", "-CD3E"]}


ALIKE = {"iDC": ["CD1A", "CD209"], "IDC": ["ESR1"], "1_1": ["CD3E"], "11": ["CD19"]}
ALIKE_LONG = pd.Series(ALIKE).explode().rename_axis("cluster").reset_index(name="gene")


@pytest.mark.parametrize(
    ("content", "suffix", "options"),
    [
        (json.dumps(ALIKE), "json", {}),
        (json.dumps({name: dict.fromkeys(genes, 1) for name, genes in ALIKE.items()}), "json", {}),
        (json.dumps([{"name": name, "genes": genes} for name, genes in ALIKE.items()]), "json", {}),
        ("iDC,IDC,1_1,11\nCD1A,ESR1,CD3E,CD19\nCD209\n", "csv", {}),
        ("".join("\t".join([name, "", *genes]) + "\n" for name, genes in ALIKE.items()), "gmt", {}),
        ("iDC,CD1A,CD209\nIDC,ESR1\n1_1,CD3E\n11,CD19\n", "csv", {"layout": "rows"}),
        ("type;genes\niDC;CD1A, CD209\nIDC;ESR1\n1_1;CD3E\n11;CD19\n", "csv", {}),
        (pd.crosstab(ALIKE_LONG["gene"], ALIKE_LONG["cluster"]).to_csv(), "csv", {}),
        (ALIKE_LONG.assign(avg_log2FC=2).to_csv(), "csv", {}),
    ],
)
def test_names_given_separately_are_separate_types(read, content, suffix, options):
    assert read(content, suffix, **options) == ALIKE


def test_separate_types_stay_so_when_a_tool_reads_the_table():
    table = marker_table(ALIKE)
    assert listed(marker_table(table)) == listed(marker_table(table[table["weight"] > 0].copy())) == ALIKE


def test_spellings_in_a_long_table_are_joined(read):
    assert read(LONG.replace("B cell,MS4A1", "B_cell,MS4A1")) == CLEAN
    for text in [LONG, BODY]:
        with pytest.warns(UserWarning, match="letter case.*'b CELL = B cell'"):
            assert read(text + "b  CELL,cd19\n") == CLEAN
    assert read("type,gene\n1_1,CD3E\n11,CD19\n") == {"1_1": ["CD3E"], "11": ["CD19"]}


@pytest.mark.parametrize("signs", [("Positive", "negative"), ("+", "−"), ("", "neg"), ("up", "down"), (1, -1)])
@pytest.mark.parametrize("title", ["marker_type", "type", ""])
def test_a_sign_column_is_known_by_its_values(read, title, signs):
    table = pd.DataFrame({"cell_type": "B", "gene": ["CD19", "CD3E"], title: signs})
    assert read(table.to_csv(index=False)) == listed(marker_table(table)) == {"B": ["CD19", "-CD3E"]}
    assert list(marker_table(table.assign(weight=[2, 0.5]))["weight"]) == [2, -0.5]


@pytest.mark.parametrize(
    ("title", "values"), [("strand", "+-"), ("notes", ["-", ""]), ("seen", ["yes", "no"]), ("trust", ["high", "low"])]
)
def test_other_columns_are_not_signs(title, values):
    table = pd.DataFrame({"cell_type": "B", "gene": ["CD19", "MS4A1"], title: list(values)})
    assert listed(marker_table(table)) == {"B": ["CD19", "MS4A1"]}


def test_doubtful_signs_are_refused(read):
    with pytest.raises(ValueError, match="'rna', 'protein'.*'sign'"):
        read("type,gene,rna,protein\nB,CD19,+,-\nB,CD3E,-,+\n")
    assert read("type,gene,sign,protein\nB,CD19,+,-\nB,CD3E,-,+\n") == {"B": ["CD19", "-CD3E"]}
    with pytest.raises(ValueError, match="'kind'.*'varies'"):
        read("type,gene,kind\nB,CD19,positive\nB,CD3E,negative\nB,CD27,varies\n")


@pytest.mark.parametrize(
    "header", ["CD4,CD8,NK", "B,CD4,CD8", "CD4,CD8,TH17", "Th1,Th2,Th17", "DC1,DC2,PDC", "Fib1,Fib2,Fib3"]
)
def test_types_that_look_like_genes_head_columns(read, header):
    genes = [["IL7R", "CD4"], ["CD8A", "GZMK"], ["RORC", "KLRB1"]]
    assert read(f"{header}\nIL7R,CD8A,RORC\nCD4,GZMK,KLRB1\n") == dict(zip(header.split(","), genes, strict=True))


@pytest.mark.parametrize(
    "text", ["CD4,IL7R,CCR7\nCD8,CD8A,GZMK\nTH17,RORC,IL17A\n", "T,CD4,CD8\nBCELL,CD19,MS4A1\n", "T,CD4\nTH17,RORC\n"]
)
def test_a_list_without_a_header_is_not_read_by_column(read, text):
    with pytest.raises(ValueError, match="'rows'"):
        read(text)
    assert read(text, layout="rows") == {row[0]: row[1:] for row in cells_of(text)}


def test_a_table_in_memory_has_a_header():
    markers = {"LUM1": ["KRT8", "KRT18"], "BAS1": ["KRT5", "KRT14"]}
    assert listed(marker_table(pd.DataFrame(markers))) == markers


def test_a_source_beside_notes_is_the_type(read):
    assert read("source,gene,notes\n" + BODY.replace("\n", ",checked\n")) == CLEAN


def test_only_tables_have_a_layout(read):
    assert read(json.dumps(CLEAN), "json", layout="columns") == CLEAN


def test_text_stays_text_and_numbers_become_it(read):
    assert read("type,gene\nNA,1e5\n007,nan\nNone,NA\n") == {"NA": ["1e5"], "007": ["nan"], "None": ["NA"]}
    assert read([["cluster", "gene"], [3, 920]], "xlsx") == read("cluster,gene\n3.0,920\n") == {"3": ["920"]}


@pytest.mark.parametrize("date", [dt.datetime(2024, 9, 2), "2-Sep", "Sep-02", 45537])
def test_dates_are_reported(read, date):
    rows = [["type", "gene"], ["B", date], ["B", "Sept7"], ["B", "Oct-4"], ["B", "MARCH1"]]
    with pytest.warns(UserWarning, match=r"dates.*'[-\w]+ in B'\."):
        assert read(rows, "xlsx") == {"B": ["Sept7", "Oct-4", "MARCH1"]}


def test_empty_cells_are_reported(read):
    with pytest.warns(UserWarning, match="value above"):
        assert read("type,gene\nB cell,CD19\n,MS4A1\nMüller glia,RLBP1\n,GLUL\n") == CLEAN
    with pytest.warns(UserWarning, match="no cell type.*'ALB'"):
        assert read(LONG + ",ALB\n") == CLEAN
    with pytest.warns(UserWarning, match="no marker.*'NK'"):
        assert read(LONG + "NK,\n") == CLEAN


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("a,b\n" + BODY, {"type_column": "A", "gene_column": "b"}),
        ("cluster,label,gene\n" + "".join(f"1,{line}\n" for line in BODY.splitlines()), {"type_column": "label"}),
        ("B cell,CD19,MS4A1\nMüller glia,RLBP1,GLUL\n", {"layout": "rows"}),
        ('B cell,Müller glia\n"CD19, MS4A1","RLBP1, GLUL"\n', {"layout": "columns"}),
    ],
)
def test_ambiguous_columns_can_be_named(read, content, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}="):
        read(content)
    assert read(content, **options) == CLEAN


def test_sheets_can_be_named(read):
    sheets = {"one": [["type", "gene"], ["T", "CD3E"]], "two": cells_of(LONG)}
    with pytest.raises(ValueError, match="'one', 'two'.*sheet="):
        read(sheets, "xlsx")
    assert read(sheets, "xlsx", sheet="Two") == CLEAN


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (PANGLAO, {"tissue": ["liver", "gut"]}, "'gut' matches no marker.*'Liver', 'Lungs', 'Pancreas'"),
        (PANGLAO, {"species": "rat"}, "'human', 'mouse'"),
        (LONG, {"tissue": "liver"}, "no tissue column"),
        (LONG, {"gene_column": "symbol"}, "not a column.*'gene'"),
        (LONG, {"n_top": 0}, "at least 1"),
        (LONG, {"layout": "wide"}, "'columns' or 'rows'"),
        ("human.symbol,gene.name,homology\nINS,Ins2,one\n", {}, "orthologues"),
        ("human,mouse\nINS,Ins2\nGCG,Gcg\n", {}, "orthologues"),
        ("Alpha,GCG\nBeta,INS\nDelta,SST\n", {}, "layout="),
        ("type,gene,weight\nB,CD19,strong\n", {}, "'weight'.*'strong'"),
        ('type,gene\nB,"CD19\nT,CD3E\n', {}, "never closed"),
        ('{"Blood": {"B": ["CD19"]}}', {}, "nested"),
        ('{"T": {"genes": ["CD3E"], "subtypes": {"Th": ["CD4"]}}}', {}, "nested"),
        ('[{"name": "B", "markers": {"positive": ["CD19"]}}]', {}, "nested"),
        ("cell_type,cell_name,gene\nT,Th,CD4\n", {}, "'cell_type', 'cell_name'.*type_column="),
        (",0,1\nB,CD19,MS4A1\nT,CD3E,CD3D\n", {}, "not clear"),
        (",avg_log2FC,p_val_adj,gene\nCD19,2,0,CD19\n", {}, "'cluster'"),
        ('{"B": ["CD19",]}', {}, "cannot be read"),
        (b"PK\x03\x04 cut short", {}, "cannot be read"),
        (bytes(range(256)), {}, "not text"),
        ("", {}, "empty"),
        ("type,gene\n", {}, "empty"),
        ("type,gene\nB,\n", {}, "no usable gene.*'gene' is empty"),
        ("type,gene\n,CD19\n,CD3E\n", {}, "no usable type.*'type' is empty"),
        ("NK,GNLY,NKG7\nB,CD19,MS4A1\nT,CD3E,CD3D\n", {}, "'rows'"),
    ],
)
def test_errors(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("name", ["β cell", "Mφ", "IFN-γ+ T", "γδ T", "α", "Naïve B", "célula ε", "T细胞", "CD4⁺ T"])
def test_unicode_names(read, name, encoding):
    assert read(f"type,gene\n{name},INS\n".encode(encoding)) == {name: ["INS"]}


@pytest.mark.parametrize("name", ["Naïve B", "célula", "Müller", "Paneth’s", "µglia"])
def test_western_windows_names(read, name):
    assert read(f"type,gene\r\n{name},CD3E–\r\n".encode("cp1252")) == {name: ["-CD3E"]}


@pytest.mark.parametrize("dash", "-‐‑‒–—―−⁻₋﹣－˗")
def test_typographic_signs(read, dash):
    expected = {"B": ["HLA-DRA", "CD19", "-CD3E", "-CD14"]}
    genes = [f"HLA{dash}DRA", "CD19⁺", f"CD3E{dash}", f"CD14 {dash}"]
    assert listed(marker_table({"B": genes})) == read(f"type,genes\nB,{' '.join(genes)}\n") == expected
    assert read(f"type,gene,sign\nB,CD3E,{dash}\nB,CD14,{dash}1\n") == {"B": ["-CD3E", "-CD14"]}


CITATIONS = [
    "10.1038/s41586-020-2157-4",
    "doi:10.1126/science.aah4573",
    "https://example.org/paper",
    "PMID: 28428369",
    "28428369",
    "Villani et al. 2017",
    "van Galen et al., Cell (2019)",
    "Baron 2016",
]


@pytest.mark.parametrize("source", [*CITATIONS, "PanglaoDB"])
def test_a_source_is_not_the_type(read, source):
    body = "".join(f'{line},"{source}"\n' for line in BODY.splitlines())
    assert read("cell_state,gene_symbol,source\n" + body) == CLEAN
    with pytest.raises(ValueError, match="type_column=") as error:
        read("compartment,gene_symbol,source\n" + body)
    assert "layout" not in str(error.value)
    assert read("compartment,gene_symbol,source\n" + body, type_column="compartment") == CLEAN


@pytest.mark.parametrize("citation", CITATIONS)
def test_citations_are_refused_as_types(read, citation):
    for markers in [{citation: ["CD19"]}, pd.DataFrame({"label": [citation], "gene": ["CD19"]})]:
        with pytest.raises(ValueError, match="citations"):
            marker_table(markers)
    with pytest.raises(ValueError, match="citations"):
        read(f'source,gene\n"{citation}",CD19\n')


@pytest.mark.parametrize("name", ["Exhausted T (Tirosh et al. 2016)", "Tirosh2016_cycling", "CL:0000236", "12", "NO"])
def test_unusual_types_are_kept(name):
    assert listed(marker_table({name: ["CD19"]})) == {name: ["CD19"]}


@pytest.mark.parametrize("genes", [[0, 1], [1, 2, 3], [0.5, 1e-9], [True, False], ["CD19", "https://example.org"]])
def test_numbers_and_links_are_refused_as_genes(read, genes):
    with pytest.raises(ValueError, match="numbers or citations"):
        marker_table({"B": genes})
    with pytest.raises(ValueError, match="numbers or citations"):
        read("type,gene\n" + "".join(f"B,{gene}\n" for gene in genes))


def test_entrez_ids_are_genes(read):
    expected = {"B": ["930", "931"], "Stellate": ["2", "59"]}
    assert listed(marker_table({"B": [930, 931], "Stellate": [2, 59]})) == expected
    assert read("B,Stellate\n930,2\n931,59\n", layout="columns") == expected
    assert read(",B,Stellate\n930,1,0\n931,1,0\n2,0,1\n59,0,1\n") == expected


def test_pegasus_is_refused_by_name(read):
    helper = {"name": "Th", "markers": [{"genes": ["CD4+", "CD8A-"], "weight": 1.0}]}
    t_cell = {"name": "T", "markers": [{"genes": ["CD3E+"], "weight": 1.0}], "subtypes": {"cell_types": [helper]}}
    markers = {"title": "Immune", "cell_types": [t_cell]}
    with pytest.raises(ValueError, match="Pegasus"):
        marker_table(markers)
    with pytest.raises(ValueError, match="Pegasus"):
        read(json.dumps(markers), "json")


@pytest.mark.parametrize("layout", ["auto", "rows", "columns"])
def test_garnett_is_refused_by_name(read, layout):
    with pytest.raises(ValueError, match="Garnett"):
        read("# blood\n>B cells\nexpressed: CD19, MS4A1\nnot expressed: CD3E\n", "txt", layout=layout)


MATRIX = pd.DataFrame({"B cell": [1, 1, 0, 0], "Müller glia": [0, 0, 1, 1]}, ["CD19", "MS4A1", "RLBP1", "GLUL"])


@pytest.mark.parametrize(
    "matrix",
    [
        MATRIX,
        MATRIX.astype(bool),
        MATRIX.where(MATRIX > 0),
        MATRIX.map({1: "x", 0: ""}.get),
        MATRIX.rename_axis("Gene"),
        MATRIX.rename_axis("Gene").reset_index(),
        MATRIX.assign(gene=MATRIX.index, notes="checked").reset_index(drop=True),
        MATRIX.assign(**{"": MATRIX.index}).reset_index(drop=True),
        MATRIX.T.rename_axis("cell_type"),
    ],
)
def test_matrices(read, matrix):
    assert listed(marker_table(matrix)) == CLEAN
    assert read(matrix.to_csv()) == read(matrix.to_csv(sep=";", decimal=",")) == CLEAN


def test_matrices_as_r_and_spreadsheets_save_them(read):
    assert read(MATRIX.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC)) == CLEAN
    assert read(MATRIX.astype(bool).to_csv(sep="\t", index_label=False).replace("True", "TRUE")) == CLEAN
    assert read([["Markers"], [None, *MATRIX], *MATRIX.astype(bool).itertuples()], "xlsx") == CLEAN
    assert read(MATRIX.astype(float).to_csv(float_format="%.2E")) == CLEAN
    assert read("B,T\n1,0,CD19\n1,0,MS4A1\n0,1,CD3E\n") == {"B": ["CD19", "MS4A1"], "T": ["CD3E"]}
    assert read(",B,T\nCD19,1,0\nCD3E,−1,1\n") == {"B": ["CD19", "-CD3E"], "T": ["CD3E"]}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (",NKT,TH1\nCD4,1,1\nCD8A,1,0\n", {}, "genes or types"),
        (",CD19,CD3E\nB,1,0\nT,0,1\nNK,0,0\n", {}, "genes or types"),
        (MATRIX.T.to_csv(), {}, "genes or types"),
        ((MATRIX * 2.5).to_csv(), {}, "only 1, 0 and -1.*'2.5'"),
        (MATRIX.to_csv(), {"layout": "columns"}, "numbers"),
        (MATRIX.to_csv(index_label="gene"), {"layout": "rows"}, "headings"),
    ],
)
def test_matrices_are_never_misread(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


@pytest.mark.parametrize(
    "text",
    [
        "B cell: [CD19, MS4A1]\nMüller glia:\n- RLBP1\n- GLUL\n",
        "B cell: CD19\nMüller glia: RLBP1, GLUL\nB cell: [MS4A1]\n",
        "title: Mine\ncell_types:\n  B cell: {CD19: 1, MS4A1: 0.5}\n  Müller glia: {genes: [RLBP1, GLUL], neg: ~}\n",
        "- {name: B cell, genes: [CD19, MS4A1]}\n- {name: Müller glia, genes: [RLBP1, GLUL]}\n",
    ],
)
def test_yaml(read, text):
    assert read(text, "yaml") == read(text.encode("utf-16"), "YML") == CLEAN


def test_yaml_names_stay_text(read):
    assert read("NO: [ON, 1e5]\n007: [NO]\n7: [YES]\n", "yaml") == {"NO": ["ON", "1e5"], "007": ["NO"], "7": ["YES"]}


@pytest.mark.parametrize(
    ("text", "suffix", "message"),
    [
        ("a: &a [CD19, CD19]\nb: [*a, *a]\n", "yaml", "alias"),
        ("B: [CD19\n", "yaml", "cannot be read"),
        ("- CD19\n", "yaml", "map each type"),
        ("B: CD19, MS4A1\nT: CD3E, CD3D\n", "txt", r"\.yaml"),
    ],
)
def test_yaml_errors(read, text, suffix, message):
    with pytest.raises(ValueError, match=message):
        read(text, suffix)


def test_a_huge_file_is_refused(tmp_path):
    with (path := tmp_path / "counts.csv").open("wb") as file:
        file.truncate(251 * 10**6)
    with pytest.raises(ValueError, match="250 MB"):
        cf.read_markers(path)


def stored(cells, markers):
    cf.pp.marker_matrix(cells, markers, key_added="stored")
    return cells.varm["stored"]


PAIRS = pd.Series(MARKERS).explode()


@pytest.mark.parametrize(
    "markers",
    [
        {name: {"positive": set(genes), "negative": []} for name, genes in MARKERS.items()},
        {name: np.array(genes) for name, genes in MARKERS.items()},
        pd.DataFrame(MARKERS),
        PAIRS.to_frame("gene"),
        pd.DataFrame({"source": pd.Categorical(PAIRS.index), "target": PAIRS.array, "weight": 1.0, "padj": 0.5}),
    ],
)
def test_markers_in_memory(cells, markers):
    pd.testing.assert_frame_equal(stored(cells, markers), stored(cells, MARKERS))


def test_scanpy_results_as_markers():
    cells = cf.datasets.simulate_cells(400, n_batches=1)
    sc.tl.rank_genes_groups(cells, "cell_type")
    weights = stored(cells, sc.get.rank_genes_groups_df(cells, None))
    for name, genes in cells.uns["marker_genes"].items():
        assert (weights.loc[genes, name] > 0).all()
    assert (weights != 0).sum().max() < 10
    assert ((stored(cells, pd.DataFrame(cells.uns["rank_genes_groups"]["names"])) > 0).sum() == 50).all()
