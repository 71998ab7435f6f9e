"""Finds the table among a file's cells, which may also hold a title, notes and empty rows."""

from __future__ import annotations

import re
from statistics import median_high
from typing import Any, TypeAlias

import pandas as pd

from cellfactor._messages import warn
from cellfactor.markers._columns import column_key, columns_for
from cellfactor.markers._text import as_text

Grid: TypeAlias = list[list[Any]]

HEAD = 50  # rows in which to look for the header
_TITLE = re.compile(r"(?:table|supplementa\w+|exported)\b", re.IGNORECASE)
_NAME = re.compile(r"\s*(?![-+\d.,eE]+$)\S+\s*")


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
    rows = [row for row in map(_trimmed, grid) if row]
    margin = min((next(at for at, cell in enumerate(row) if str(cell).strip()) for row in rows), default=0)
    rows = [row[margin:] for row in rows] if margin else rows
    roles = header_roles(rows, named)
    if 2 not in roles:
        rows = [row for row in rows if not _is_comment(row)]
    if not rows:
        return pd.DataFrame()
    start = roles.index(2) if 2 in roles else _first_full_row(rows)
    # A first cell that comes again below is a type, not a header.
    if by_row or (2 not in roles and _repeats(rows[start:])):
        rows = rows[start + 1 :] if 2 in roles else [row for row in rows if len(row) > 1]
        return pd.DataFrame([(row[0], row[1:]) for row in rows], columns=["cell_type", "gene"])
    body = [row for row in rows[start + 1 :] if row != rows[start] and not _is_comment(row)]
    return _filled(_under(as_text(pd.Series(rows[start], dtype=object)).tolist(), body))


def _under(header: list[str], body: Grid) -> pd.DataFrame:
    if max(map(len, body), default=0) > len(header) and columns_for("gene", header) == header[-1:]:
        last = len(header) - 1  # a list of genes runs on past its column, but a note or a number is no gene
        body = [
            [*row[:last], row[last : last + 1] + [cell for cell in row[last + 1 :] if _NAME.fullmatch(str(cell))]]
            for row in body
        ]
    padded = [[*row[: len(header)], *[None] * (len(header) - len(row))] for row in body]
    frame = pd.DataFrame(padded, columns=header, dtype=object)
    return frame.loc[:, [name != "" or at == 0 for at, name in enumerate(header)]]


def _has_row_names(grid: Grid) -> bool:
    """R's `write.table` gives its column of row names no header."""
    body = [row for row in grid[1:] if row]
    if not body or any(len(row) != len(grid[0]) + 1 or row[-1] == "" for row in body):
        return False
    firsts = [row[0] for row in body]
    distinct = len(grid[0]) > 2 and len(set(firsts)) == len(firsts)
    return distinct or firsts == [str(at + 1) for at in range(len(body))]


def _filled(frame: pd.DataFrame) -> pd.DataFrame:
    """Repeat a name that heads a block of rows, as merged cells do, and restore whole numbers."""
    for name in [] if frame.columns.has_duplicates else columns_for("type", frame) + columns_for("tissue", frame):
        text = as_text(frame[name])
        if (text == "").any() and text[text != ""].is_unique:
            warn(
                f"The column {name!r} has empty cells, which take the value above them. Fill them in if that is wrong."
            )
            frame = frame.assign(**{str(name): text.where(text != "").ffill()})
        elif text.str.fullmatch(r"\d+\.0|").all():  # pandas writes cluster 3 as 3.0 once a value is missing
            frame = frame.assign(**{str(name): text.str.removesuffix(".0")})
    return frame


def _first_full_row(rows: Grid) -> int:
    """Pass over a title, which is shorter than the rows below it, or reads as a caption."""
    widths = [len(row) for row in rows[: HEAD + 5]]
    full = (at for at, width in enumerate(widths) if width >= max(2, median_high(widths[at + 1 : at + 6] or [0])))
    return next((at for at in full if not _TITLE.match(str(rows[at][0]))), 0)


def _repeats(rows: Grid) -> bool:
    return all(len(row) <= 2 for row in rows) and any(row[0] == rows[0][0] and row != rows[0] for row in rows)


def _is_comment(row: list[Any]) -> bool:
    return str(row[0]).startswith(("#", "```")) and not (len(row) > 1 and str(row[0]).lstrip("#").isdigit())


def _trimmed(row: list[Any]) -> list[Any]:
    while row and not str(row[-1]).strip():
        row.pop()
    return row
