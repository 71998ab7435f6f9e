"""Brings markers, in any form that a user holds them, into one long table."""

from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cellfactor._messages import some
from cellfactor._names import type_key
from cellfactor.markers import _layouts as layouts
from cellfactor.markers._columns import column_key, columns_for, sign_column, type_and_gene
from cellfactor.markers._filters import Names, filter_rows, top_rows
from cellfactor.markers._text import as_numbers, as_text, split_genes
from cellfactor.markers._tidy import tidy

Markers: TypeAlias = Mapping[Any, Any] | pd.DataFrame

N_TOP = 50


def marker_table(
    markers: Markers,
    *,
    tissue: Names = None,
    species: Names = None,
    cancer: bool | Names = False,
    type_column: str | None = None,
    gene_column: str | None = None,
    layout: str | None = None,
    n_top: int = N_TOP,
) -> pd.DataFrame:
    """Return the columns `cell_type`, `gene` and `weight`, which is negative for negative markers.

    Only a file has a `layout`: a table in memory is sure to have a header.
    """
    markers = layouts.from_mapping(markers) if isinstance(markers, Mapping) else markers
    if not isinstance(markers, pd.DataFrame):
        raise TypeError(f"markers must be a dict or table, not {type(markers).__name__}. Files need cf.read_markers.")
    if markers.empty:
        raise ValueError("The markers are empty. Give at least one cell type with a gene.")
    if len(twice := markers.columns[markers.columns.duplicated()]):
        raise ValueError(f"The markers have several columns named {some(twice)}. Rename or remove all but one.")

    # The index may hold the genes or the types, unless it repeats a column or only counts the rows.
    counts = markers.index.name is None and markers.index.dtype.kind in "iu"
    frame = markers.reset_index(drop=counts or any(name in markers for name in markers.index.names))
    by_column = layout == "columns" and layouts.DISTINCT not in frame.attrs
    types, genes = (None, None) if by_column else type_and_gene(frame, type_column, gene_column)
    if types is None or genes is None:
        frame = layouts.from_columns(frame, n_top) if by_column else _by_type(frame, types, genes, layout, n_top)
        types, genes = "cell_type", "gene"
    table = _long(filter_rows(frame, tissue, species, cancer), types, genes, n_top)
    # A name that comes with a whole list, or as the group of a test, was given on purpose.
    filled = table[table["gene"] != ""]
    apart = filled["cell_type"][filled.index.duplicated() | bool(columns_for("effect", frame))]
    table = tidy(table.reset_index(drop=True), {*apart, *frame.attrs.get(layouts.DISTINCT, ())})
    kept = table["cell_type"].drop_duplicates()
    table.attrs = {layouts.DISTINCT: list(kept[kept.map(type_key).duplicated(keep=False)])}  # tools read it again
    return table


def _by_type(frame: pd.DataFrame, types: Hashable, genes: Hashable, layout: str | None, n_top: int) -> pd.DataFrame:
    """Read a table that lacks a column of types or of genes, or say what it needs."""
    keys = "".join(map(column_key, frame))
    if "ortholog" in keys or "homolog" in keys or (frame.shape[1] == 2 and "human" in keys and "mouse" in keys):
        raise ValueError(f"This is a table of orthologues ({some(frame, 3)}), not of markers: it names no cell types.")
    if (matrix := layouts.from_matrix(frame)) is not None:
        return matrix
    unnamed = types is None and genes is None
    if unnamed and layouts.has_a_column_per_type(frame) and not (layout and layouts.may_lack_a_header(frame)):
        return layouts.from_columns(frame, n_top)
    raise ValueError(
        f"It is not clear which of the columns {some(frame, 20)} hold the types and the genes. Head them 'cell_type' "
        "and 'gene', or name them with cf.read_markers(path, type_column=..., gene_column=...)."
        + (" Pass layout='columns' if the header names the types, or 'rows' if each row is one." if unnamed else "")
    )


def _long(frame: pd.DataFrame, types: Hashable, genes: Hashable, n_top: int) -> pd.DataFrame:
    """Give each gene a row, under the index of the row that listed it."""
    names = as_text(frame[types])
    kept = frame.loc[top_rows(frame, names, n_top)]
    symbols = as_text(kept[genes], ",")
    if column_key(genes) == "symbol":  # CellMarker lacks it for a fifth of its rows, CD4 and CD19 among them
        for alias in columns_for("alias", frame):
            symbols = symbols.where(symbols != "", as_text(kept[alias], ","))
    weights = next((as_numbers(kept[name]).fillna(1) for name in columns_for("weight", frame)), 1.0)
    if (signs := sign_column(kept.drop(columns=[types, genes]))) is not None:
        weights = np.where(as_numbers(kept[signs]) < 0, -abs(weights), weights)
    parts = [(names.drop_duplicates(), "", 0.0), (names[kept.index], symbols, weights)]  # the first keeps every type
    parts += [(names[kept.index], as_text(kept[name], ","), -1.0) for name in columns_for("negative", frame)]
    table = pd.concat(pd.DataFrame(dict(zip(layouts.COLUMNS, part, strict=True))) for part in parts)
    for role, name, cells in [("type", types, names), ("gene", genes, table["gene"])]:
        if len(kept) and (cells == "").all():
            raise ValueError(f"The markers name no usable {role}: their column {name!r} is empty. Fill it in.")
    return split_genes(table.sort_index(kind="stable"))
