"""Cleans the long table: one spelling for each type, and one row for each of its genes."""

import re

import numpy as np
import pandas as pd

from cellfactor._messages import some, warn
from cellfactor._names import type_key
from cellfactor.markers._checks import check_names

_MONTH = "(?:jan|feb|mar|mär|mrz|apr|may|mai|jun|jul|aug|sep|oct|okt|nov|dec|dez|déc)[a-z]*"
# Sept7, Dec1 and Oct-4 are real names, so a month that comes first needs a gap and two digits.
_DATE = rf"\d\d?[-./ ]+{_MONTH}\.?(?:[-./ ]+\d+)?|{_MONTH}[-./ ]+\d\d(?:\d\d)?|\d+([-./])\d\d?\1\d+(?:[ t][\d:]+)?"


def tidy(table: pd.DataFrame, distinct: set[str]) -> pd.DataFrame:
    """Join types that are spelled alike, except the `distinct` ones, and drop what says nothing."""
    if len(orphans := table["gene"][(table["cell_type"] == "") & (table["gene"] != "")]):
        warn(f"These markers have no cell type, and are left out: {some(orphans.unique())}. Give each row a type.")
    if np.isinf(table["weight"]).any():
        raise ValueError("Some markers have an infinite weight. Give 1 to markers, and -1 to negative markers.")
    first: dict[str, str] = {}
    names = {n: n if n in distinct else first.setdefault(type_key(n), n) for n in table["cell_type"].unique() if n}
    if cased := [f"{a} = {b}" for a, b in names.items() if re.sub("[ _]", "", a) != re.sub("[ _]", "", b)]:
        warn(f"These types differ in letter case, and are joined: {some(cased)}. Rename any that are two types.")
    table = table[(table != "").all(axis=1) & (table["weight"] != 0)]
    table = _without_dates(table.assign(cell_type=table["cell_type"].map(names)))

    pairs = table.groupby([table["cell_type"], table["gene"].str.upper()], sort=False)
    # A gene listed both for and against a type says nothing about it.
    kept = (pairs["weight"].transform("min") * pairs["weight"].transform("max") > 0) & (pairs.cumcount() == 0)
    cure = "Each type needs a gene; from a test's results, one that is significantly up-regulated."
    if not kept.any():
        raise ValueError(f"The markers name no usable gene. {cure}")
    check_names(table)
    if lost := sorted(set(names.values()) - set(table["cell_type"][kept])):
        warn(f"These types have no marker, and are left out: {some(lost)}. {cure}")
    return table[kept].reset_index(drop=True)


def _without_dates(table: pd.DataFrame) -> pd.DataFrame:
    dates = table["gene"].str.fullmatch(re.compile(_DATE, re.IGNORECASE))
    if table["gene"].str.isdigit().mean() < 0.5:  # otherwise these are Entrez IDs, not a spreadsheet's day numbers
        dates |= table["gene"].str.fullmatch(r"(?:3[6-9]|4\d)\d{3}")
    if dates.any():
        found = some((table["gene"] + " in " + table["cell_type"])[dates].unique(), 50)
        warn(f"These genes are dates, as spreadsheets make of SEPT2, and are left out: {found}. Retype them as text.")
    return table[~dates]
