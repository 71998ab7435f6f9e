"""Lays out markers that come by type (a mapping, or one column a type) as rows of type, gene and weight."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

import pandas as pd

from cellfactor._messages import some
from cellfactor.markers._columns import column_key, columns_for, is_row_number
from cellfactor.markers._text import as_text

_COLUMNS = ["cell_type", "gene", "weight"]
_NOTES = {"note", "comment", "remark"}


def from_mapping(markers: Mapping[Any, Any]) -> pd.DataFrame:
    """Each type has genes, `{"positive": genes, "negative": genes}`, or a weight for each gene."""
    if columns_for("type", markers) and columns_for("gene", markers):  # these keys are a table's columns
        return pd.DataFrame({name: pd.Series(column, dtype=object) for name, column in markers.items()})
    rows: list[tuple[Any, Any, Any]] = []
    for name, entry in markers.items():
        if not isinstance(entry, Mapping):
            rows.append((name, entry, 1))
        elif all(isinstance(weight, Real) for weight in entry.values()):
            rows += [(name, gene, weight) for gene, weight in entry.items()] or [(name, "", 1)]
        else:
            signs = dict.fromkeys(columns_for("gene", entry), 1) | dict.fromkeys(columns_for("negative", entry), -1)
            signs |= {key: sign for key in entry for word, sign in [("pos", 1), ("neg", -1)] if column_key(key) == word}
            if not signs:
                raise ValueError(
                    f"The markers of {name!r} are nested under {some(entry)}. Map each type to a list of genes, or "
                    "to {'positive': [...], 'negative': [...]}."
                )
            rows += [(name, entry[key], sign) for key, sign in signs.items()]
    return pd.DataFrame(rows, columns=_COLUMNS, dtype=object)


def from_columns(frame: pd.DataFrame, n_top: int) -> pd.DataFrame:
    """Each column is a type."""
    lists = _gene_lists(frame)
    # scanpy's table of ranked names has every gene in every column, so only the order tells types apart.
    if len(lists) > 1 and len({frozenset(genes) for genes in lists.values()}) == 1:
        lists = {name: genes.head(n_top) for name, genes in lists.items()}
    return from_mapping(lists)


def has_a_column_per_type(frame: pd.DataFrame) -> bool:
    """Whether every column reads as a list of genes. Type names repeat, hold spaces, or differ in letter case."""
    lists = [genes for genes in _gene_lists(frame).values() if len(genes)]
    capitals = [genes.str.isupper().mean() for genes in lists if len(genes) > 1]
    return (
        bool(lists)
        and all(genes.nunique() >= 0.7 * len(genes) for genes in lists)
        and all(genes.str.fullmatch(r"(?![-+\d.,eE]+$)[^\s,;]+").mean() >= 0.6 for genes in lists)
        and not (capitals and capitals[0] < 0.4 and min(capitals[1:], default=0) > 0.8)
    )


def _gene_lists(frame: pd.DataFrame) -> dict[Any, pd.Series]:
    types = [name for name in frame if name != "" and column_key(name).removesuffix("s") not in _NOTES]
    columns = {name: as_text(frame[name]) for name in types if not is_row_number(frame[name])}
    # R pads the shorter columns with NA.
    return {name: genes[(genes != "") & (~genes.isin(["", "NA"]))[::-1].cummax()] for name, genes in columns.items()}
