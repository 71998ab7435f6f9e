"""Finds the table among a file's cells, which may also hold a title, notes and empty rows."""

import re
from itertools import zip_longest
from statistics import median_high
from typing import Any, TypeAlias

import pandas as pd

from cellfactor._messages import warn
from cellfactor.markers._columns import column_key, columns_for
from cellfactor.markers._layouts import by_type
from cellfactor.markers._text import NAME, NUMBER, SIGNS, as_text

Grid: TypeAlias = list[list[Any]]

HEAD = 50  # rows in which to look for the header
# Rows whose last cell may have no heading: a matrix's marks and then the gene, or anything and then a note.
_OVERHANG = re.compile(r"(?:(?:-?[\d.,]*|true|false|x)\|){2,}[a-z][^|]*|.*\|[^|]*\w \w[^|]*", re.IGNORECASE)
_TITLE = re.compile(r"(?:table|supplementa\w+|exported)\b", re.IGNORECASE)


def header_roles(grid: Grid, named: list[str]) -> list[int]:
    """For each of the first rows, count whether it names a column of types and one of genes."""
    keys = {column_key(name) for name in named}
    return [
        min(2, sum(bool(columns_for(role, row)) for role in ("type", "gene")) + len(keys & set(map(column_key, row))))
        for row in grid[:HEAD]
    ]


def grid_table(grid: Grid, named: list[str], by_row: bool) -> pd.DataFrame:
    """Return the cells under their header, as a table. With `by_row`, each row is a type and then its genes."""
    if not by_row and _has_row_names(grid):
        grid = [["", *grid[0]], *grid[1:]]
    spans = [(row, [at for at, cell in enumerate(row) if str(cell).strip()]) for row in grid]
    margin = min((filled[0] for _, filled in spans if filled), default=0)
    rows = [row[margin : filled[-1] + 1] for row, filled in spans if filled]
    roles = header_roles(rows, named)
    rows = rows if 2 in roles else [row for row in rows if not _is_comment(row)]
    if not rows:
        return pd.DataFrame()
    start = roles.index(2) if 2 in roles else _first_full_row(rows)
    # A first cell that comes again below is a type, not a header.
    repeats = any(row[0] == rows[start][0] and row != rows[start] for row in rows[start:])
    if by_row or (2 not in roles and repeats and max(map(len, rows[start:])) <= 2):
        rows = rows[start + 1 :] if 2 in roles else [row for row in rows if len(row) > 1]
        return by_type([(row[0], row[1:], 1) for row in rows], distinct=by_row)
    body = [row for row in rows[start + 1 :] if row != rows[start] and not _is_comment(row)]
    return _filled(_under(as_text(pd.Series(rows[start], dtype=object)).tolist(), body))


def _under(header: list[str], body: Grid) -> pd.DataFrame:
    width = max(map(len, [header, *body]))
    # A list of genes runs on past its column, but a note, a number or a sign is no gene.
    extra = [[cell for cell in map(str, row[len(header) :]) if _is_name(cell)] for row in body]
    if any(extra) and columns_for("gene", header) == header[-1:]:
        width = len(header)
        body = [[*row[: width - 1], row[width - 1 : width] + more] for row, more in zip(body, extra, strict=True)]
    names = [name or f"Unnamed: {at}" for at, name in zip_longest(range(width), header)]
    return pd.DataFrame([row + [None] * (width - len(row)) for row in body], columns=names, dtype=object)


def _has_row_names(grid: Grid) -> bool:
    """R's `write.table` gives its column of row names no header."""
    body = [row for row in grid[1:] if row]
    if not body or any(len(row) != len(grid[0]) + 1 or row[-1] == "" for row in body):
        return False
    firsts = [row[0] for row in body]
    # Under a header of two, a third cell could also be a list of genes that runs on.
    fits = len(grid[0]) > 2 or bool(re.fullmatch(NUMBER, str(body[0][-1])) and not columns_for("gene", grid[0]))
    return (fits and len(set(firsts)) == len(firsts)) or firsts == [str(at + 1) for at in range(len(body))]


def _filled(frame: pd.DataFrame) -> pd.DataFrame:
    """Repeat a name that heads a block of rows, as merged cells do, and restore whole numbers."""
    for name in [] if frame.columns.has_duplicates else columns_for("type", frame) + columns_for("tissue", frame):
        text = as_text(frame[name])
        if 0 < (text == "").mean() < 1 and text[text != ""].is_unique:
            warn(f"Empty cells of the column {name!r} take the value above them. Fill them in if that is wrong.")
            frame = frame.assign(**{str(name): text.where(text != "").ffill()})
        elif text.str.fullmatch(r"\d+\.0|").all():  # pandas writes cluster 3 as 3.0 once a value is missing
            frame = frame.assign(**{str(name): text.str.removesuffix(".0")})
    return frame


def _first_full_row(rows: Grid) -> int:
    """Pass over a title, which is shorter than the rows below it, or reads as a caption."""
    widths = [len(row) - bool(_OVERHANG.fullmatch("|".join(map(str, row)))) for row in rows[: HEAD + 5]]
    full = (at for at, row in enumerate(rows[:HEAD]) if len(row) >= max(2, median_high(widths[at + 1 : at + 6] or [0])))
    return next((at for at in full if not _TITLE.match(str(rows[at][0]))), 0)


def _is_name(cell: str) -> bool:
    return bool(re.fullmatch(NAME, cell)) and any(map(str.isalpha, cell)) and cell.strip().lower() not in SIGNS


def _is_comment(row: list[Any]) -> bool:
    return str(row[0]).startswith(("#", "```")) and not (len(row) > 1 and str(row[0]).lstrip("#").isdigit())
