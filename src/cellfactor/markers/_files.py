"""Opens a marker file, and returns its cells or, for JSON, its mapping."""

from __future__ import annotations

import csv
import gzip
import io
import json
import zipfile
from itertools import islice
from typing import TYPE_CHECKING, Any

import pandas as pd
from charset_normalizer import from_bytes
from python_calamine import CalamineError, CalamineWorkbook

from cellfactor._messages import some
from cellfactor.markers._columns import columns_for
from cellfactor.markers._grid import HEAD, header_roles

if TYPE_CHECKING:
    from pathlib import Path

    from cellfactor.markers._grid import Grid
    from cellfactor.markers._table import Markers

_LARGEST = 250 * 10**6  # bytes, unpacked; CellMarker's mouse workbook has 30 million
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # a few accents are too little to choose among all code pages


def load(path: Path, sheet: str | None, named: list[str]) -> Grid | Markers:
    """Read a file. `named` are the columns that the user named, which help to find the header."""
    _check_size(path, path.stat().st_size)
    data = path.read_bytes()
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(_LARGEST + 1)
            _check_size(path, len(data))
        if data.startswith(_WORKBOOKS):
            return _sheet(path, data, sheet, named)
        decoded = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1).best()
        if decoded is None or "\0" in (text := str(decoded)):
            raise ValueError(f"{path.name} is not text in a known encoding. Save it as UTF-8 csv, or as xlsx.")
        suffixes = [suffix.lower() for suffix in path.suffixes]
        if ".json" in suffixes or text.lstrip().startswith("{"):
            return _json(path, text)
        return _gmt(path, text) if ".gmt" in suffixes else _delimited(text, named)
    except (CalamineError, csv.Error, json.JSONDecodeError, zipfile.BadZipFile, gzip.BadGzipFile, EOFError) as error:
        raise ValueError(f"{path.name} cannot be read: {error}. Correct it, or save or download it again.") from error


def _check_size(path: Path, size: int) -> None:
    if size > _LARGEST:
        raise ValueError(
            f"{path.name} holds over {_LARGEST // 10**6} MB, the limit for a marker file. If it does hold markers, "
            "read it with pandas and pass the rows you need as markers."
        )


def _sheet(path: Path, data: bytes, sheet: str | None, named: list[str]) -> Grid:
    if data.startswith(b"PK"):
        _check_size(path, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    names = [name for name in book.sheet_names if sheet is None or name.casefold() == str(sheet).casefold()]
    grids = [grid for name in names if (grid := book.get_sheet_by_name(name, load_merged_cells=False).to_python())]
    # A cover sheet or a legend is no rival to a sheet with a marker table's header, or else with columns.
    tables = [grid for grid in grids if 2 in header_roles(grid, named)]
    tables = tables or [grid for grid in grids if len(grid[0]) > 1 and len(grid) > 1] or grids
    if len(tables) > 1 or not names:
        raise ValueError(f"{path.name} has the sheets {some(book.sheet_names, 50)}. Name one of them with sheet=.")
    return tables[0] if tables else []


def _delimited(text: str, named: list[str]) -> Grid:
    def rows(delimiter: str) -> Any:
        return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)

    def fit(delimiter: str) -> tuple[bool, bool, bool, int]:
        head = [row for row in islice(rows(delimiter), HEAD) if row]
        split, roles = sum(len(row) > 1 for row in head), header_roles(head, named)
        # Names and titles hold spaces too, so those separate only under a header, and where nothing else does.
        return split >= len(head) / 2 and (delimiter != " " or any(roles[:1])), delimiter != " ", 2 in roles, split

    # Counting characters would not do: a list of genes in one cell has more commas than the table has semicolons.
    delimiter = max("\t;,| ", key=fit)
    grid = list(rows(delimiter))
    if text.count('"') % 2 and any("\n" in cell for row in grid for cell in row):
        raise csv.Error("a quotation mark is never closed")
    return grid


def _gmt(path: Path, text: str) -> pd.DataFrame:
    rows = [line.split("\t") for line in text.splitlines() if line.strip() and not line.startswith("#")]
    if rows and max(map(len, rows)) < 3:
        raise ValueError(f"{path.name} is not GMT. Each line needs a type, a description and genes, with tabs between.")
    return pd.DataFrame([(row[0], row[2:]) for row in rows], columns=["cell_type", "gene"])


def _json(path: Path, text: str) -> Markers:
    content = json.loads(text, object_pairs_hook=_merged)
    if isinstance(content, dict) and (inner := columns_for("gene", content)) and not columns_for("type", content):
        content = content[inner[0]]  # as in {"version": 2, "markers": ...}
    if isinstance(content, list) and all(isinstance(record, dict) for record in content):
        return pd.DataFrame(content, dtype=object)
    if not isinstance(content, dict):
        raise ValueError(f'{path.name} names no cell types. Write it as {{"B cell": ["CD79A", "MS4A1"], ...}}.')
    return content


def _merged(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Join the lists of a type that comes twice, where `json` would keep only the last."""
    merged: dict[str, Any] = {}
    for key, value in pairs:
        merged[key] = merged[key] + value if isinstance(merged.get(key), list) and isinstance(value, list) else value
    return merged
