"""The other names of genes: old symbols, proteins, and counterparts in another species.

`human_gene_aliases.csv.gz` is from NCBI Gene of September 2022 (public domain), as packaged in Bioconductor's
org.Hs.eg.db. `protein_names.csv` is model-labelled. It says what a name means in a list of markers, which overrules
NCBI (whose IgM is CD40LG), and gives no gene for an isoform or a whole family, which counts cannot tell.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TypeAlias

import pandas as pd

Orthologues: TypeAlias = Mapping[str, str] | pd.DataFrame
Counterparts: TypeAlias = Mapping[str, list[str]]

_VERSION = re.compile(r"(ENS[A-Z]*\d{6,})\.\d+")
_DASHES = str.maketrans(dict.fromkeys("._‐‑‒–—−", "-"))


def gene_key(name: str) -> str:
    """Reduce a name to what identifies it: not its case, an Ensembl version, or what R and Seurat make of a dash."""
    name = name.upper()
    if name.isalnum():
        return name
    return found[1] if (found := _VERSION.fullmatch(name)) else name.translate(_DASHES)


def _table(name: str) -> list[list[str]]:
    return pd.read_csv(Path(__file__).parent / name, dtype=object, na_filter=False).to_numpy().tolist()


@cache
def symbols_by_alias() -> dict[str, list[str]]:
    """Map the key of each name that is no current human symbol to those of the genes that have had it."""
    symbols: dict[str, list[str]] = {}
    for alias, symbol in _table("human_gene_aliases.csv.gz"):
        if (key := gene_key(symbol)) not in (known := symbols.setdefault(gene_key(alias), [])):
            known.append(key)
    for current in {key for keys in symbols.values() for key in keys}:
        symbols.pop(current, None)
    return symbols


def _protein_key(name: str) -> str:
    return gene_key(name).replace("-", "").replace(" ", "")


@cache
def _proteins() -> dict[str, list[str]]:
    return {_protein_key(protein): genes.split() for protein, genes in _table("protein_names.csv")}


def protein_genes(name: str) -> list[str] | None:
    """Return the human and mouse genes of a protein that people list as a marker, if it is one."""
    return _proteins().get(_protein_key(name))


def read_orthologues(table: Orthologues | None) -> dict[str, list[str]]:
    """Map the key of each name to those of its counterparts. Which species comes first does not matter."""
    if table is None:
        return {}
    if isinstance(table, Mapping):
        table = pd.DataFrame(list(table.items()))
    if isinstance(table, pd.DataFrame) and not pd.api.types.is_numeric_dtype(table.index):
        table = table.reset_index()
    if not isinstance(table, pd.DataFrame) or len((names := table.select_dtypes(exclude="number")).columns) < 2:
        raise TypeError(
            "orthologues must be a mapping, or a table whose first two columns of text name a gene in each species. "
            "Read a file with pandas.read_csv."
        )
    counterparts = defaultdict(list)
    for pair in names.iloc[:, :2].dropna().astype(str).to_numpy():
        for name, other in (pair, pair[::-1]):
            counterparts[gene_key(name.strip())].append(gene_key(other.strip()))
    return counterparts
