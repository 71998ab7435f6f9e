"""Turns the cells of a marker table into names and numbers, whatever a spreadsheet did to them."""

from __future__ import annotations

import datetime as dt
import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from cellfactor._messages import some, warn

_MONTH = "(?:jan|feb|mar|mär|mrz|apr|may|mai|jun|jul|aug|sep|oct|okt|nov|dec|dez|déc)[a-z]*"
# Sept7, Dec1 and Oct-4 are real names, so a month that comes first needs a gap and two digits.
_DATE = re.compile(
    rf"\d\d?[-./ ]+{_MONTH}\.?(?:[-./ ]+\d+)?|{_MONTH}[-./ ]+\d\d(?:\d\d)?|\d+([-./])\d\d?\1\d+(?:[ T][\d:]+)?",
    re.IGNORECASE,
)
_FAMILIES = {3: "MARCH", 9: "SEPT", 10: "OCT", 12: "DEC"}
_SIGNS = {
    **dict.fromkeys(["+", "positive", "pos", "up", "high", "true", "yes"], "1"),
    **dict.fromkeys(["-", "negative", "neg", "down", "low", "false", "no"], "-1"),
}


def as_text(column: pd.Series, line_break: str = " ") -> pd.Series:
    """Write each cell as tidy text, which is empty where the value is missing."""
    codes, values = pd.factorize(np.array([_unlisted(value) for value in column.to_numpy(object)], object))
    texts = [_text(value, line_break) for value in values]
    return pd.Series(np.array([*texts, ""], object)[codes], column.index, object)


def as_numbers(column: pd.Series) -> pd.Series:
    """Read numbers, with a decimal point or comma, or words for a sign. Missing values become NaN."""
    if column.dtype.kind in "iuf":
        return column.astype(float)
    text = as_text(column).str.lower().str.replace("−", "-").str.replace(",", ".").str.lstrip("<")
    text = text.map(_SIGNS).where(text.isin(_SIGNS), text)
    numbers = pd.to_numeric(text, errors="coerce").astype(float)
    if (wrong := numbers.isna() & ~text.isin(["", "na", "nan", "n/a", "#n/a", "null", "none"])).any():
        raise ValueError(
            f"The markers' column {column.name!r} should hold numbers, but has {some(column[wrong].unique(), 3)}. "
            "Correct those cells, or remove the column."
        )
    return numbers


def split_genes(table: pd.DataFrame) -> pd.DataFrame:
    """Give each gene of a list its own row, and read `CD8A-` as a negative marker."""
    cells = table["gene"]
    # Spaces and bars also occur within names, so they separate only where nothing else does.
    listed = cells.str.contains(r"[ |]").sum() > (cells != "").sum() / 2 and not cells.str.contains("[,;]").any()
    listed = listed and not table[cells != ""].duplicated(["cell_type", "weight"]).any()
    table = table.assign(gene=cells.str.split(r"[ |]" if listed else "[,;]")).explode("gene", ignore_index=True)
    genes = table["gene"].str.strip(" []'\"")
    weights = table["weight"].where(~genes.str.endswith("-"), -table["weight"].abs())
    return table.assign(gene=genes.str.rstrip("+- "), weight=weights)


def without_dates(table: pd.DataFrame) -> pd.DataFrame:
    """Report and drop the genes that a spreadsheet turned into dates."""
    genes = table["gene"]
    dates = genes.str.fullmatch(_DATE)
    if genes.str.isdigit().mean() < 0.5:  # otherwise these are Entrez IDs, not a spreadsheet's day numbers
        dates |= genes.str.fullmatch(r"(?:3[6-9]|4\d)\d{3}")
    if dates.any():
        found = [f"{gene}{_likely_gene(gene)} in {name}" for name, gene in table[dates][["cell_type", "gene"]].values]
        warn(
            f"These markers are dates, and are left out: {some(dict.fromkeys(found), 50)}. Spreadsheets do this to "
            "names such as MARCH1 and SEPT2 (now MARCHF1 and SEPTIN2). Format the column as text and retype them."
        )
    return table[~dates]


def _likely_gene(date: str) -> str:
    if date.isdigit():
        date = (dt.date(1899, 12, 30) + dt.timedelta(int(date))).isoformat()
    if parts := re.fullmatch(r"\d{4}-(\d\d)-(\d\d)", date):
        return f" ({_FAMILIES[int(parts[1])]}{int(parts[2])}?)" if int(parts[1]) in _FAMILIES else ""
    number = re.findall(r"\d+", date)[0]
    return "".join(f" ({family}{int(number)}?)" for family in _FAMILIES.values() if family[:3] in date.upper())


def _unlisted(value: Any) -> Any:
    if isinstance(value, str) or not pd.api.types.is_list_like(value):
        return value
    items = [_text(item) for item in value if item is not None and item is not pd.NA and item == item]
    return ",".join(sorted(items) if isinstance(value, set | frozenset) else items)


def _text(value: Any, line_break: str = " ") -> str:
    if isinstance(value, dt.date):
        return value.isoformat()[:10]
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:  # workbooks hold cluster 3 as 3.0
        return str(int(value))
    text = re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFC", str(value)))
    return " ".join(line_break.join(text.strip().splitlines()).split())
