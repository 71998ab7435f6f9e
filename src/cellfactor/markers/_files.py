"""Opens a marker file, and returns its table or its mapping."""

import csv
import gzip
import io
import json
import re
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

import yaml
from bs4.dammit import UnicodeDammit
from python_calamine import CalamineError, CalamineWorkbook

from cellfactor._messages import some
from cellfactor.markers._grid import HEAD, Grid, grid_table, header_roles
from cellfactor.markers._layouts import by_type
from cellfactor.markers._text import AS_LISTS

_LARGEST = 250 * 10**6  # bytes, unpacked; CellMarker's mouse workbook has 30 million
_DAMAGE = (CalamineError, csv.Error, json.JSONDecodeError, yaml.YAMLError, zipfile.BadZipFile, gzip.BadGzipFile)
_GARNETT = re.compile(r'^[ \t"]*(?:not )?expressed(?: above| below| between)? ?:', re.IGNORECASE | re.MULTILINE)
_YAML_LINE = re.compile(r"\s*(?:$|#|-|[^,;\t|]+:(?:\s|$))")


def load(path: Path, sheet: str | None, named: list[str], by_row: bool) -> Any:
    """Read a file. `named` are the columns that the user named, which help to find the header."""
    _check_size(path.stat().st_size)
    data, suffixes = path.read_bytes(), {suffix.lower() for suffix in path.suffixes}
    try:
        if data.startswith(b"\x1f\x8b"):
            _check_size(len(data := gzip.GzipFile(fileobj=io.BytesIO(data)).read(_LARGEST + 1)))
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return grid_table(_sheet(data, sheet, named), named, by_row)
        text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
        if "\0" in text:
            raise ValueError(f"{path.name} is not text in a known encoding. Save it as UTF-8 csv, or as xlsx.")
        if ">" in text and _GARNETT.search(text):
            raise ValueError(f"{path.name} is in Garnett's format, whose rules cannot be read. {AS_LISTS}")
        if suffixes & {".yaml", ".yml"}:
            content = yaml.load(text, _TextLoader) or {}
        elif ".json" in suffixes or re.match(r"[\s\[]*\{", text):
            content = json.loads(text, object_pairs_hook=_merged)
        elif ":" in text and all(map(_YAML_LINE.match, text.splitlines())):
            raise ValueError(f"{path.name} looks like YAML, not like a table. End its name with .yaml.")
        else:
            return _gmt(text) if ".gmt" in suffixes else grid_table(_delimited(text, named), named, by_row)
    except (*_DAMAGE, EOFError, RecursionError) as error:
        raise ValueError(f"{path.name} cannot be read: {error}. Correct it, or save or download it again.") from error
    return content if isinstance(content, dict) else {"markers": content}  # a list of records


class _TextLoader(yaml.BaseLoader):
    """Builds only text, lists and mappings, so that `NO` and `007` stay names."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # a few lines of these can stand for billions of genes
            raise yaml.YAMLError("it has a YAML alias (*name), in place of which the genes must be written out")
        return super().compose_node(parent, index)

    def construct_scalar(self, node: Any) -> Any:
        return "" if node.style is None and node.value in {"~", "null"} else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        return _merged([(str(key), value) for key, value in self.construct_pairs(node, deep)])


def _merged(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Join the genes of a type that comes twice, where JSON and YAML would keep only the last."""
    merged: dict[str, Any] = {}
    for key, value in pairs:
        merged[key] = value if merged.get(key, value) == value else [merged[key], value]
    return merged


def _check_size(size: int) -> None:
    if size > _LARGEST:
        raise ValueError(f"A marker file may hold {_LARGEST // 10**6} MB. Read this one with pandas, and pass rows.")


def _sheet(data: bytes, sheet: str | None, named: list[str]) -> Grid:
    if data.startswith(b"PK"):
        _check_size(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    names = [name for name in book.sheet_names if sheet is None or name.casefold() == str(sheet).casefold()]
    grids = [grid for name in names if (grid := book.get_sheet_by_name(name, load_merged_cells=False).to_python())]
    # A cover sheet or a legend is no rival to a sheet with a marker table's header, or else with columns.
    tables = [grid for grid in grids if 2 in header_roles(grid, named)]
    tables = tables or [grid for grid in grids if len(grid[0]) > 1 and len(grid) > 1] or grids
    if len(tables) > 1 or not names:
        raise ValueError(f"The workbook has the sheets {some(book.sheet_names, 50)}. Name one of them with sheet=.")
    return tables[0] if tables else []


def _delimited(text: str, named: list[str]) -> Grid:
    def rows(delimiter: str) -> Any:
        return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)

    def fit(delimiter: str) -> tuple[bool, bool, bool, int]:
        head = [row for row in islice(rows(delimiter), HEAD) if row]
        split, roles = sum(len(row) > 1 for row in head), header_roles(head, named)
        # Names and titles hold spaces too, so those separate only under a header, or between quoted names as in R.
        possible = delimiter != " " or any(roles[:1]) or '" "' in text
        return split >= len(head) / 2 and possible, delimiter != " ", 2 in roles, split

    # Counting characters would not do: a list of genes in one cell has more commas than the table has semicolons.
    grid = list(rows(max("\t;,| ", key=fit)))
    if text.count('"') % 2 and any("\n" in cell for row in grid for cell in row):
        raise csv.Error("a quotation mark is never closed")
    return grid


def _gmt(text: str) -> Any:
    rows = [line.split("\t") for line in text.splitlines() if line.strip() and not line.startswith("#")]
    if rows and max(map(len, rows)) < 3:
        raise csv.Error("a line of GMT needs a type, a description and genes, with tabs between")
    return by_type([(row[0], row[2:], 1) for row in rows])
