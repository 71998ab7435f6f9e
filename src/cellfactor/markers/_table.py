"""Brings markers, in any form that a user holds them, into one long table."""

from collections.abc import Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cellfactor._messages import some, warn
from cellfactor._names import type_key
from cellfactor.markers._checks import check_names, without_dates
from cellfactor.markers._columns import column_key, columns_for, type_and_gene
from cellfactor.markers._filters import Names, filter_rows, top_rows
from cellfactor.markers._layouts import from_columns, from_mapping, from_matrix, has_a_column_per_type
from cellfactor.markers._text import as_numbers, as_text, split_genes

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
    by_column: bool = False,
    n_top: int = N_TOP,
) -> pd.DataFrame:
    """Return the columns `cell_type`, `gene` and `weight`, which is negative for negative markers."""
    markers = from_mapping(markers) if isinstance(markers, Mapping) else markers
    if not isinstance(markers, pd.DataFrame):
        raise TypeError(f"markers must be a dict or table, not {type(markers).__name__}. Files need cf.read_markers.")
    if markers.empty:
        raise ValueError("The markers are empty. Give at least one cell type with a gene.")
    if len(twice := markers.columns[markers.columns.duplicated()]):
        raise ValueError(f"The markers have several columns named {some(twice)}. Rename or remove all but one.")

    # The index may hold the genes or the types, unless it repeats a column or only counts the rows.
    counts = markers.index.name is None and markers.index.dtype.kind in "iu"
    frame = markers.reset_index(drop=counts or any(name in markers for name in markers.index.names))
    types, genes = (None, None) if by_column else type_and_gene(frame, type_column, gene_column)
    if types is None or genes is None:
        frame = from_columns(frame, n_top) if by_column else _by_type(frame, types, genes, n_top)
        types, genes = "cell_type", "gene"
    return _tidy(_long(filter_rows(frame, tissue, species, cancer), types, genes, n_top))


def _by_type(frame: pd.DataFrame, types: Hashable, genes: Hashable, n_top: int) -> pd.DataFrame:
    """Read a table that lacks a column of types or of genes, or say what it needs."""
    keys = "".join(map(column_key, frame))
    if "ortholog" in keys or "homolog" in keys or (frame.shape[1] == 2 and "human" in keys and "mouse" in keys):
        raise ValueError(f"This is a table of orthologues ({some(frame, 3)}), not of markers: it names no cell types.")
    if (matrix := from_matrix(frame)) is not None:
        return matrix
    if types is None and genes is None and has_a_column_per_type(frame):
        return from_columns(frame, n_top)
    layouts = " Pass layout='columns' if the header names the types, or 'rows' if each row is a type and its genes."
    raise ValueError(
        f"It is not clear which of the columns {some(frame, 20)} hold the types and the genes. Head them 'cell_type' "
        "and 'gene', or name them with cf.read_markers(path, type_column=..., gene_column=...)."
        + (layouts if types is None and genes is None else "")
    )


def _long(frame: pd.DataFrame, types: Hashable, genes: Hashable, n_top: int) -> pd.DataFrame:
    names = as_text(frame[types])
    kept = frame.loc[top_rows(frame, names, n_top)]
    symbols = as_text(kept[genes], ",")
    if column_key(genes) == "symbol":  # CellMarker lacks it for a fifth of its rows, CD4 and CD19 among them
        for alias in columns_for("alias", frame):
            symbols = symbols.where(symbols != "", as_text(kept[alias], ","))
    weights = next((as_numbers(kept[name]).fillna(1) for name in columns_for("weight", frame)), 1.0)
    parts = [(names.drop_duplicates(), "", 0.0), (names[kept.index], symbols, weights)]  # the first keeps every type
    parts += [(names[kept.index], as_text(kept[name], ","), -1.0) for name in columns_for("negative", frame)]
    tables = [pd.DataFrame(dict(zip(["cell_type", "gene", "weight"], part, strict=True))) for part in parts]
    return split_genes(pd.concat(tables).sort_index(kind="stable").reset_index(drop=True))


def _tidy(table: pd.DataFrame) -> pd.DataFrame:
    """Spell each type one way, and keep one row for each of its genes."""
    if len(orphans := table["gene"][(table["cell_type"] == "") & (table["gene"] != "")]):
        warn(f"These markers have no cell type, and are left out: {some(orphans.unique())}. Give each row a type.")
    table = table[table["cell_type"] != ""]
    spellings: dict[str, str] = {}
    names = {name: spellings.setdefault(type_key(name), name) for name in table["cell_type"].unique()}
    table = table.assign(cell_type=table["cell_type"].map(names))
    if np.isinf(table["weight"]).any():
        raise ValueError("Some markers have an infinite weight. Give 1 to markers, and -1 to negative markers.")
    table = without_dates(table[(table["gene"] != "") & (table["weight"] != 0)])

    pairs = table.groupby([table["cell_type"], table["gene"].str.upper()], sort=False)
    # A gene listed both for and against a type says nothing about it.
    kept = (pairs["weight"].transform("min") * pairs["weight"].transform("max") > 0) & (pairs.cumcount() == 0)
    cure = "Each type needs a gene; from a test's results, one that is significantly up-regulated."
    if not kept.any():
        raise ValueError(f"The markers name no usable gene. {cure}")
    check_names(table)
    table = table[kept].reset_index(drop=True)
    if lost := sorted(set(spellings.values()) - set(table["cell_type"])):
        warn(f"These types have no marker, and are left out: {some(lost)}. {cure}")
    return table
