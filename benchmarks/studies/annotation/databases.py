"""Annotation from whole marker databases, cut only to the tissue."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

import cellfactor as cf
from benchmarks.studies.annotation.cases import fit, truth
from benchmarks.suites import annotation

FILES = {
    "ScType": "ScTypeDB_full.xlsx",
    "PanglaoDB": "PanglaoDB_markers_27_Mar_2020.tsv",
    "CellMarker": "Cell_marker_Mouse.xlsx",
}
TISSUES = {
    "ScType": {"pancreas": "Pancreas", "brain": "Brain", "pbmc": "Immune system"},
    "PanglaoDB": {
        "pancreas": ["Pancreas", "Vasculature", "Immune system"],
        "brain": ["Brain", "Vasculature"],
        "pbmc": ["Immune system", "Blood"],
    },
    "CellMarker": {"pancreas": "Pancreas", "brain": "Brain", "pbmc": "Blood"},
}
MICE = ("baron_mouse", "zeisel")
# Model-labelled. The first type with a matching word wins, which keeps "Gamma delta T cells" from the islet types.
WORDS = {
    "pancreas": {
        "immune": ("immune", "macrophage", "monocyte", "myeloid", "dendritic", "T cell", "B cell"),
        "beta": ("beta", "β"),
        "gamma": ("gamma", "polypeptide"),
        **{name: (name,) for name in ("alpha", "delta", "epsilon", "acinar", "ductal", "stellate")},
        **{name: (name,) for name in ("endothelial", "mast", "schwann")},
    },
    "brain": {
        "OPC": ("OPC", "oligodendrocyte precursor", "oligodendrocyte progenitor", "polydendrocyte"),
        "neuron": ("neuron", "interneuron", "pyramidal", "GABAergic", "glutamatergic"),
        **{name: (name,) for name in ("oligo", "astro", "micro", "endo")},
    },
    "pbmc": {
        "T": ("T cell", "T helper", "T memory", "T regulatory", "T cytotoxic", "CD4", "CD8"),
        "B": ("B cell",),
        "NK": ("NK cell", "natural killer cell"),
        "Mono": ("mono",),
        "DC": ("dendritic",),
        "Platelet": ("platelet", "megakaryocyte"),
    },
}


def _common_name(name: str, tissue: str) -> str:
    """Map a database's or a study's name to a scored type, or leave it as it is."""
    for scored, words in WORDS[tissue].items():
        if any(re.search(rf"\b{re.escape(word)}", name, re.IGNORECASE) for word in words):
            return scored
    return name


def databases(data: Path) -> pd.DataFrame:
    tissues = {name: tissue for tissue, pair in annotation.PAIRS.items() for name in pair}
    rows = []
    for task in annotation.tasks(data):
        if task.setting != "markers":
            continue
        tissue, scored = tissues[task.name], pd.notna(truth(task))
        types = pd.Series([_common_name(name, tissue) for name in truth(task)[scored]])
        for database, file in FILES.items():
            # Of these files, only PanglaoDB holds more than one species.
            species = ("mouse" if task.name in MICE else "human") if database == "PanglaoDB" else None
            markers = cf.read_markers(data / "marker_files" / file, tissue=TISSUES[database][tissue], species=species)
            calls = fit(replace(task, markers=markers))["anmf"][scored].astype(str).reset_index(drop=True)
            wrong = calls.map({name: _common_name(name, tissue) for name in calls.unique()}) != types
            errors = (types + " as " + calls)[wrong].value_counts() / len(types)
            rows.append(
                {
                    "dataset": task.name,
                    "database": database,
                    "types": markers["cell_type"].nunique(),
                    "accuracy": 1 - wrong.mean(),
                    "Unknown": (calls == "Unknown").mean(),
                    "largest error": f"{errors.index[0]} ({errors.iloc[0]:.0%})" if len(errors) else "",
                }
            )
    return pd.DataFrame(rows)


def database_names(data: Path) -> pd.DataFrame:
    """State the mapping from the values that the scores use, so that the page cannot fall behind."""
    return pd.DataFrame(
        {
            "tissue": tissue,
            "types (words)": "; ".join(
                name if words == (name,) else f"{name} ({', '.join(words)})" for name, words in types.items()
            ),
        }
        for tissue, types in WORDS.items()
    )
