"""Reads the names of an object's genes, from whichever columns of `var` hold them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from numpy.typing import NDArray

OWN = "var_names"

_NUMBERED_IDS = re.compile("entrez|ncbi|gene.?id", re.IGNORECASE)
_SYMBOLS = re.compile("_index|features?|.*(symbol|name)s?", re.IGNORECASE)
_MOST_ROWS = 100_000  # of a `var`; Entrez IDs run far higher
_KINDS = re.compile(r"feature_?(bio)?types?(-\d+)?|modality", re.IGNORECASE)
_MISSING = {"nan", "NA", "None"}
_EXPRESSION = {"gene expression", "gex", "rna", "gene"}


def gene_names(var: pd.DataFrame, gene_symbols: str | None) -> pd.DataFrame:
    """Return a row for each row of `var`, and a column for each kind of name, which is empty where a gene has none.

    The first column is the gene's own name: its `gene_symbols` if it has one, and otherwise its index.
    """
    columns = {str(name): _texts(column) for name, column in var.items() if name == gene_symbols or _has_names(column)}
    index = _texts(var.index.to_series())
    numbered = all(map(str.isdecimal, index)) and max(map(int, index), default=0) < _MOST_ROWS
    own = gene_symbols if gene_symbols in var else None
    if own is None and numbered:  # as in the `.raw` of an object from Seurat
        own = min(columns, key=lambda name: not _SYMBOLS.fullmatch(name), default=None)
    if own is None:
        return pd.DataFrame({OWN: index, **columns}, dtype=object)
    first = [symbol or name for symbol, name in zip(columns.pop(own), index, strict=True)]
    return pd.DataFrame({own: first, **({} if numbered else {OWN: index}), **columns}, dtype=object)


def own_names(names: pd.DataFrame) -> pd.Index:
    """Return the first column of `gene_names`."""
    return pd.Index(names.iloc[:, 0].to_numpy(), dtype=object)


def is_gene_expression(var: pd.DataFrame) -> NDArray[np.bool_]:
    """Tell genes from the antibodies, hashtags, guides, peaks and control probes that `var` marks as such."""
    genes = np.ones(len(var), bool)
    for name in filter(_KINDS.fullmatch, map(str, var)):
        kinds = pd.Series(_texts(var[name]), dtype=object).str.lower().str.replace("_", " ")
        # In CELLxGENE, `feature_type` tells protein-coding genes from others.
        if kinds.isin(_EXPRESSION).any():
            genes &= kinds.isin([*_EXPRESSION, ""]).to_numpy()
    return genes


def _texts(column: pd.Series) -> list[str]:
    if column.dtype.kind == "f" and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")
    texts = list(map(str.strip, map(str, column.to_numpy(object, na_value="").tolist())))
    return texts if _MISSING.isdisjoint(texts) else ["" if text in _MISSING else text for text in texts]


def _has_names(column: pd.Series) -> bool:
    """Whether a column is text that mostly differs from gene to gene. Numbers count only under the title of an ID."""
    is_id = bool(_NUMBERED_IDS.search(str(column.name)))
    if column.dtype.kind not in "OU" and not is_id:
        return False
    sample = [text for text in _texts(column.iloc[:: max(1, len(column) // 500)]) if text]
    return len(set(sample)) > len(sample) / 2 and (
        is_id or not all(text.replace(".", "").isdecimal() for text in sample)
    )
