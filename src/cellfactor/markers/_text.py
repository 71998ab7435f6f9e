"""Turns the cells of a marker table into names and numbers, whatever a spreadsheet or a typesetter did to them."""

import datetime as dt
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cellfactor._messages import some

AS_LISTS = 'Give each type a plain list of genes, as in {"NK cell": ["NCAM1", "CD3E-"]} for CD3E as a negative marker.'
NUMBER = r"[-+]?\d*[.,]?\d+(?:[eE][-+]\d+)?|(?i:true|false)"
NAME = r"\s*(?![-+\d.,eE]+$)[^\s,;]+\s*"  # one word that is no number
_DASH = "[\u00ad\u02d7\u2010-\u2015\u2043\u2212\u2796\u2e3a\u2e3b]"  # NFKC maps raised, small and wide ones to these
MISSING = {"", "na", "nan", "n/a", "#n/a", "null", "none"}
SIGNS = {
    **dict.fromkeys(["+", "positive", "pos", "up", "high", "true", "yes"], 1),
    **dict.fromkeys(["-", "negative", "neg", "down", "low", "false", "no"], -1),
}


def as_text(column: pd.Series, line_break: str = " ") -> pd.Series:
    """Write each cell as tidy text, which is empty where the value is missing."""
    codes, values = pd.factorize(np.array([_unlisted(value) for value in column.to_numpy(object)], object))
    texts = [_text(value, line_break) for value in values]
    return pd.Series(np.array([*texts, ""], object)[codes], column.index, object)


def as_words(column: pd.Series) -> pd.Series:
    """Write signs, flags and numbers one way: in lower case, with a decimal point, and `1.00` as `1`."""
    words = _plain(as_text(column)).str.lower().str.replace(",", ".").str.lstrip("<")
    return words.str.replace(r"^(?:\+(?=\d))?(-?\d)(?:\.0*)?(?:e\+0+)?$", r"\1", regex=True)


def as_numbers(column: pd.Series) -> pd.Series:
    """Read numbers, or words for a sign. Missing values become NaN."""
    if column.dtype.kind in "iuf":
        return column.astype(float)
    words = as_words(column)
    numbers = pd.to_numeric(words, errors="coerce").astype(float).fillna(words.map(SIGNS))
    if (wrong := numbers.isna() & ~words.isin(MISSING)).any():
        raise ValueError(f"The column {column.name!r} needs numbers or signs, not {some(column[wrong].unique(), 3)}.")
    return numbers


def split_genes(table: pd.DataFrame) -> pd.DataFrame:
    """Give each gene of a list its own row, and read `CD8A-` as a negative marker."""
    cells = _plain(table["gene"]).str.replace(r" (?=[-+]+(?:[ ,;|]|$))", "", regex=True)
    # Spaces and bars also occur within names, so they separate only where nothing else does.
    listed = cells.str.contains(r"[ |]").sum() > (cells != "").sum() / 2 and not cells.str.contains("[,;]").any()
    listed = listed and not table[cells != ""].duplicated(["cell_type", "weight"]).any()
    table = table.assign(gene=cells.str.split(r"[ |]" if listed else "[,;]")).explode("gene")
    genes = table["gene"].str.strip(" []'\"‘’“”")
    weights = table["weight"].where(~genes.str.endswith("-"), -table["weight"].abs())
    return table.assign(gene=genes.str.rstrip("+- "), weight=weights)


def _plain(text: pd.Series) -> pd.Series:
    return text.str.normalize("NFKC").str.replace(_DASH, "-", regex=True)


def _unlisted(value: Any) -> Any:
    if isinstance(value, str) or not pd.api.types.is_list_like(value):
        return value
    if isinstance(value, Mapping) and value:
        raise ValueError(f"The markers are nested under {some(value)}. {AS_LISTS}")
    items = [_text(item) for item in map(_unlisted, value) if not pd.isna(item)]
    return ",".join(sorted(items) if isinstance(value, set | frozenset) else items)


def _text(value: Any, line_break: str = " ") -> str:
    if isinstance(value, dt.date):
        return value.isoformat()[:10]
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:  # workbooks hold cluster 3 as 3.0
        return str(int(value))
    text = re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFC", str(value)))
    return " ".join(line_break.join(text.strip().splitlines()).split())
