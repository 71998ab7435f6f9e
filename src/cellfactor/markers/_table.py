"""Brings markers, in any form that a user holds them, into one long table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from cellfactor._messages import some, warn
from cellfactor._names import type_key
from cellfactor.markers._columns import CURE, column_key, columns_for, type_and_gene
from cellfactor.markers._filters import filter_rows, top_rows
from cellfactor.markers._layouts import from_columns, from_mapping, has_a_column_per_type
from cellfactor.markers._text import as_numbers, as_text, split_genes, without_dates

if TYPE_CHECKING:
    from collections.abc import Hashable

    from cellfactor.markers._filters import Names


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
    n_top: int = N_TOP,
) -> pd.DataFrame:
    """Return the columns `cell_type`, `gene` and `weight`, which is negative for negative markers."""
    if isinstance(markers, Mapping):
        markers = from_mapping(markers)
    if not isinstance(markers, pd.DataFrame):
        raise TypeError(
            f"markers must map each type to its genes, or be a table with the columns 'cell_type' and 'gene', not "
            f"{type(markers).__name__}. For a file, use cf.read_markers."
        )
    if markers.empty:
        raise ValueError("The markers are empty. Give at least one cell type with a gene.")
    if markers.columns.has_duplicates:
        twice = markers.columns[markers.columns.duplicated()]
        raise ValueError(f"The markers have several columns named {some(twice)}. Rename or remove all but one.")

    frame = markers.reset_index(drop=True)
    types, genes = type_and_gene(frame, type_column, gene_column)
    if (types is None or genes is None) and (markers.index.name or markers.index.dtype.kind not in "iu"):
        frame = markers.reset_index(allow_duplicates=True)  # the index may hold what is missing
        types, genes = type_and_gene(frame, type_column, gene_column)
    if types is None and genes is None and has_a_column_per_type(markers):
        frame, types, genes = from_columns(markers.reset_index(drop=True), n_top), "cell_type", "gene"
    if types is None or genes is None:
        lacking = " and ".join(what for what, name in [("cell types", types), ("genes", genes)] if name is None)
        raise ValueError(f"It is not clear which of the columns {some(markers, 20)} hold the {lacking}. {CURE}")
    return _tidy(_long(filter_rows(frame, tissue, species, cancer), types, genes, n_top))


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
    agreed = pairs["weight"].transform("min") * pairs["weight"].transform("max") > 0
    table = table[agreed & (pairs.cumcount() == 0)].reset_index(drop=True)
    cure = "Each type needs a gene; from a test's results, one that is significantly up-regulated."
    if table.empty:
        raise ValueError(f"The markers name no usable gene. {cure}")
    left = set(table["cell_type"])
    if lost := [name for name in spellings.values() if name not in left]:
        warn(f"These types have no marker, and are left out: {some(lost)}. {cure}")
    return table
