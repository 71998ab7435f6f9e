"""Lays out markers that come by type (a mapping, a column a type, or a matrix) as rows of type, gene and weight."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from cellfactor._messages import some
from cellfactor.markers._columns import column_key, columns_for, main_columns, row_names
from cellfactor.markers._text import AS_LISTS, MISSING, NAME, as_text, as_words

COLUMNS = ["cell_type", "gene", "weight"]
DISTINCT = "distinct_types"  # in a table's attrs: names that are types of their own, however alike
_MARKS = {"1": 1, "true": 1, "yes": 1, "x": 1, "-1": -1, **dict.fromkeys(["0", "false", "no", *MISSING], 0)}
_SYMBOL = re.compile(r"[A-Z\d][A-Z\d.-]{2,}|[A-Z][a-z]{1,5}\d[a-z\d]*")
_TYPE = re.compile(r"(?i)CD(?:4|8|14|16)(?:[-.]?T\w*)?|(?:T[HC]|[CP]?DC|ILC|AT)\d+|NKT|TREG|TFH|MAIT|PDC|MONO|HSC")


def by_type(rows: list[tuple[Any, Any, Any]], distinct: bool = True) -> pd.DataFrame:
    """Make a table of types, each with its genes and their weight."""
    table = pd.DataFrame(rows, columns=COLUMNS, dtype=object)
    table.attrs[DISTINCT] = set(as_text(table["cell_type"])) if distinct else ()
    return table


def from_mapping(markers: Mapping[Any, Any]) -> pd.DataFrame:
    """Each type has genes, `{"positive": genes, "negative": genes}`, or a weight for each gene."""
    inner: Any = next((markers[key] for key in markers if column_key(key) in {"markers", "genes", "celltypes"}), None)
    if _are_records(inner):
        if any(_are_records(record.get("markers")) for record in inner):
            raise ValueError(f"These markers are in Pegasus's format, whose tree of types cannot be read. {AS_LISTS}")
        return pd.DataFrame(inner, dtype=object)
    if columns_for("type", markers) and columns_for("gene", markers):  # these keys are a table's columns
        return pd.DataFrame({name: pd.Series(column, dtype=object) for name, column in markers.items()})
    if isinstance(inner, Mapping):  # as in {"version": 2, "markers": {...}}
        return from_mapping(inner)
    rows: list[tuple[Any, Any, Any]] = []
    for name, entry in markers.items():
        keys = entry if isinstance(entry, Mapping) and "subtypes" not in entry else {}
        if signs := dict.fromkeys(columns_for("gene", keys), 1) | dict.fromkeys(columns_for("negative", keys), -1):
            rows += [(name, entry[key], sign) for key, sign in signs.items()]
        elif keys and all(map(pd.api.types.is_scalar, keys.values())):
            rows += [(name, gene, _MARKS.get(str(weight).lower(), weight)) for gene, weight in keys.items()]
        else:
            rows.append((name, entry, 1))  # as_text refuses what is nested
    return by_type(rows)


def from_matrix(frame: pd.DataFrame) -> pd.DataFrame | None:
    """Read marks of genes by types, or of types by genes. Return `None` if the table is no matrix."""
    words = frame.apply(as_words)
    corner = (columns_for("gene", frame) or columns_for("type", frame) or [words.isin(set(_MARKS)).sum().idxmin()])[:1]
    body = words[[name for name in main_columns(frame) if name not in corner]]
    cells = pd.Series(body.to_numpy().ravel("F"))
    if body.shape[1] < 2 or not cells[~cells.isin(MISSING)].isin(_MARKS).mean() >= 0.5:
        return None
    if len(wrong := cells[~cells.isin(_MARKS)].unique()):
        raise ValueError(
            f"A matrix of markers holds only 1, 0 and -1, or TRUE and FALSE, but this one has {some(wrong, 3)}. "
            "Test results need the columns 'cluster' and 'gene'."
        )
    rows, columns = as_text(frame[corner[0]]), as_text(body.columns.to_series())
    marks = list(zip(columns.repeat(len(rows)), list(rows) * len(columns), cells.map(_MARKS), strict=True))
    if columns_for("type", corner):
        return by_type([(name, gene, mark) for gene, name, mark in marks])
    # Unless their column's name says so, both the shape and the spelling must show that the rows are genes.
    lead = rows.str.fullmatch(_SYMBOL).mean() - columns.str.fullmatch(_SYMBOL).mean()
    taller = len(rows) - len(columns)
    if columns_for("gene", corner) or (taller > 0 and lead > -0.25) or (taller == 0 and lead > 0):
        return by_type(marks)
    raise ValueError(f"Are the rows {some(rows, 3)} genes or types? Name their column or index 'gene' or 'cell_type'.")


def from_columns(frame: pd.DataFrame, n_top: int) -> pd.DataFrame:
    """Each column is a type."""
    lists = _gene_lists(frame)
    # scanpy's table of ranked names has every gene in every column, so only the order tells types apart.
    ranked = len(lists) > 1 and len({frozenset(genes) for genes in lists.values()}) == 1
    return by_type([(name, list(genes)[: n_top if ranked else None], 1) for name, genes in lists.items()])


def has_a_column_per_type(frame: pd.DataFrame) -> bool:
    """Whether every column reads as a list of genes. Type names repeat, hold spaces, or differ in letter case."""
    lists = [genes for genes in _gene_lists(frame).values() if len(genes)]
    capitals = [genes.str.isupper().mean() for genes in lists if len(genes) > 1]
    return (
        row_names(frame) in [None, *main_columns(frame)]
        and all(genes.nunique() >= 0.7 * len(genes) and genes.str.fullmatch(NAME).mean() >= 0.6 for genes in lists)
        and not (capitals and capitals[0] < 0.4 and min(capitals[1:], default=0) > 0.8)
    )


def may_lack_a_header(frame: pd.DataFrame) -> bool:
    """Whether a file's first line could be a type and its genes, and not the names of the columns."""
    lists = _gene_lists(frame)
    if len(lists) < 2:
        return False
    across, (down, second, *_) = as_text(pd.Series(list(lists)[1:])), lists.values()
    # Names such as CD4 and Mono1 are types if the first column holds genes, or their own genes are in another case.
    usual = across.str.fullmatch(_TYPE).mean() >= 0.5 and _are_genes(down[~down.str.fullmatch(_TYPE)], 0.8)
    return _are_genes(across) and not usual and (across.str.isupper().any() or not second.str.isupper().any())


def _are_genes(names: pd.Series, share: float = 1) -> bool:
    return names.str.fullmatch(_SYMBOL).mean() >= share and names.str.contains(r"\d").any()


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(record, Mapping) for record in value)


def _gene_lists(frame: pd.DataFrame) -> dict[Any, pd.Series]:
    columns = {name: as_text(frame[name]) for name in main_columns(frame)}
    # R pads the shorter columns with NA.
    return {name: genes[(genes != "") & (~genes.isin(["", "NA"]))[::-1].cummax()] for name, genes in columns.items()}
