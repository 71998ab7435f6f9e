"""Lays out markers that come by type (a mapping, a column a type, or a matrix) as rows of type, gene and weight."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from cellfactor._messages import some
from cellfactor.markers._columns import column_key, columns_for, is_row_number
from cellfactor.markers._text import AS_LISTS, as_text, with_plain_signs

_COLUMNS = ["cell_type", "gene", "weight"]
_MARKS = {"true": 1, "yes": 1, "x": 1, "false": 0, "no": 0, "": 0, "na": 0, "nan": 0, "n/a": 0}
_ASIDES = re.compile("|index|(?:note|comment|remark|source|reference|citation|doi|pmid|url)s?")
_SYMBOL = re.compile(r"[A-Z\d][A-Z\d.-]{2,}|[A-Z][a-z]{1,5}\d[a-z\d]*")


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
    return pd.DataFrame(rows, columns=_COLUMNS, dtype=object)


def from_matrix(frame: pd.DataFrame) -> pd.DataFrame | None:
    """Read marks of genes by types, or of types by genes. Return `None` if the table is no matrix of numbers."""
    corner = (columns_for("gene", frame) or columns_for("type", frame) or list(frame))[:1]
    body = frame[[name for name in _type_columns(frame) if name not in corner]]
    rows, columns = as_text(frame[corner[0]]), as_text(body.columns.to_series())
    cells = with_plain_signs(as_text(pd.Series(body.to_numpy(object).ravel("F")))).str.lower()
    numbers = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
    marks, given = numbers.where(numbers.isin([-1, 0, 1]), cells.map(_MARKS)), ~cells.isin(["", "na", "nan"])
    numeric = marks.notna() | (numbers.notna() & ~rows.str.isdigit().all())  # or else these are lists of Entrez IDs
    if len(columns) < 2 or not numeric[given].mean() > 0.5:
        return None
    if marks.isna().any():
        raise ValueError(
            f"A matrix of markers holds only 1, 0 and -1, or TRUE and FALSE, but this one has "
            f"{some(cells[marks.isna()].unique(), 3)}. Test results need the columns 'cluster' and 'gene'."
        )
    pairs = pd.MultiIndex.from_product([columns, rows], names=_COLUMNS[:2]).to_frame(index=False).assign(weight=marks)
    # Unless the corner says which side has the genes, both the shape and the spelling must.
    taller = len(rows) - len(columns)
    lead = rows.str.fullmatch(_SYMBOL).mean() - columns.str.fullmatch(_SYMBOL).mean()
    if columns_for("gene", corner) or (taller > 0 and lead > -0.25) or (taller == 0 and lead > 0):
        return pairs
    if columns_for("type", corner) or (taller < 0 and lead < 0):
        return pairs.rename(columns={"cell_type": "gene", "gene": "cell_type"})
    raise ValueError(f"Are the rows {some(rows, 3)} genes or types? Name their column or index 'gene' or 'cell_type'.")


def from_columns(frame: pd.DataFrame, n_top: int) -> pd.DataFrame:
    """Each column is a type."""
    lists = _gene_lists(frame)
    # scanpy's table of ranked names has every gene in every column, so only the order tells types apart.
    if len(lists) > 1 and len({frozenset(genes) for genes in lists.values()}) == 1:
        lists = {name: genes.head(n_top) for name, genes in lists.items()}
    return pd.DataFrame({"cell_type": list(lists), "gene": [list(genes) for genes in lists.values()]}, dtype=object)


def has_a_column_per_type(frame: pd.DataFrame) -> bool:
    """Whether every column reads as a list of genes. Type names repeat, hold spaces, or differ in letter case."""
    lists = [genes for genes in _gene_lists(frame).values() if len(genes)]
    header = as_text(frame.columns[1:].to_series())  # it reads as genes where each row is a type
    capitals = [genes.str.isupper().mean() for genes in lists if len(genes) > 1]
    return (
        (column_key(frame.columns[0]) not in {"", "index", "unnamed0"} or is_row_number(frame.iloc[:, 0]))
        and not (len(header) and header.str.fullmatch(_SYMBOL).all() and header.str.contains(r"\d").any())
        and all(genes.nunique() >= 0.7 * len(genes) for genes in lists)
        and all(genes.str.fullmatch(r"(?![-+\d.,eE]+$)[^\s,;]+").mean() >= 0.6 for genes in lists)
        and not (capitals and capitals[0] < 0.4 and min(capitals[1:], default=0) > 0.8)
    )


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(record, Mapping) for record in value)


def _type_columns(frame: pd.DataFrame) -> list[Any]:
    return [name for name in frame if not (_ASIDES.fullmatch(column_key(name)) or is_row_number(frame[name]))]


def _gene_lists(frame: pd.DataFrame) -> dict[Any, pd.Series]:
    columns = {name: as_text(frame[name]) for name in _type_columns(frame)}
    # R pads the shorter columns with NA.
    return {name: genes[(genes != "") & (~genes.isin(["", "NA"]))[::-1].cummax()] for name, genes in columns.items()}
