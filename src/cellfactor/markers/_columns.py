"""Recognises what each column of a marker table holds."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from cellfactor._messages import some
from cellfactor.markers._text import as_text

if TYPE_CHECKING:
    from collections.abc import Hashable, Iterable

    import pandas as pd

# For each role, groups of names from the surest to the vaguest. Two columns in one group are ambiguous.
_NAMES = {
    "type": [
        "celltype celltypes cellname celltypename",
        "cluster clusters group source type label annotation population identity cell class geneset term",
        "name",
    ],
    "gene": [
        "gene genes symbol genesymbol genesymbols officialgenesymbol hgncsymbol mgisymbol genesymbolmore1",
        "marker markers markergene markergenes cellmarker positive positivemarkers positivegenes",
        "names target feature features genename genenames",
    ],
    "negative": ["genesymbolmore2 negative negativemarkers negativegenes"],
    "alias": ["marker"],
    "weight": ["weight weights", "mor sign direction"],
    "tissue": ["tissue tissues tissuetype tissueclass organ"],
    "species": ["species speciestype organism"],
    "cancer": ["cancertype"],
    "effect": ["avglog2fc avglogfc logfoldchanges log2foldchange logfoldchange logfc log2fc avgdiff"],
    "p": ["pvaladj pvalsadj padj fdr adjpval qvalue", "pval pvals pvalue"],
    "score": ["scores stat"],
}
_GROUPS = {role: [set(names.split()) for names in groups] for role, groups in _NAMES.items()}

CURE = (
    "Name them with cf.read_markers(path, type_column=..., gene_column=...), or pass layout='columns' or 'rows' if "
    "each type has a column or a row. In a DataFrame, rename them to 'cell_type' and 'gene'."
)


def column_key(name: object) -> str:
    """Reduce a column's name to its letters and digits."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def columns_for(role: str, names: Iterable[Hashable]) -> list[Hashable]:
    """Return the names that fit a role best."""
    keys = {name: column_key(name) for name in names}
    fitting = ([name for name, key in keys.items() if key in group] for group in _GROUPS[role])
    return next(filter(None, fitting), [])


def type_and_gene(
    frame: pd.DataFrame, type_column: str | None, gene_column: str | None
) -> tuple[Hashable | None, Hashable | None]:
    """Return the columns of types and of genes, or `None` for one that nothing names."""
    types, genes = _named(frame, type_column, "type_column"), _named(frame, gene_column, "gene_column")
    free = [name for name in frame if name not in (types, genes)]
    if types is None:
        types = _only(frame, columns_for("type", [name for name in free if not _is_cell_state(frame[name])]), "types")
    if types is None and any(re.search("ortholog|homolog|human.*mouse|mouse.*human", key) for key in _keys(frame)):
        raise ValueError(
            f"This is a table of orthologues ({some(frame, 3)}), not of markers: it names no cell types. "
            "Pass markers that pair each cell type with its genes."
        )
    if genes is None:
        genes = _only(frame, columns_for("gene", free), "genes")
    if (types is None) != (genes is None):
        # One of the two is known, so a single other column of text must be the other.
        known = {types, genes, *(name for role in _NAMES for name in columns_for(role, free))}
        rest = [name for name in free if name not in known and not is_row_number(frame[name])]
        if len(rest) == 1 and (genes is None or not columns_for("effect", free)):
            return (types, rest[0]) if genes is None else (rest[0], genes)
    return types, genes


def is_row_number(column: pd.Series) -> bool:
    """Whether a column is the numbering that R and pandas write before a table."""
    unnamed = column_key(column.name) in {"", "x", "index", "unnamed0", "no"}
    return unnamed and bool(as_text(column).str.fullmatch(r"\d*").all())


def _keys(frame: pd.DataFrame) -> list[str]:
    keys = [column_key(name) for name in frame]
    return [*keys, "".join(keys)] if len(keys) == 2 else keys


def _named(frame: pd.DataFrame, name: str | None, argument: str) -> Hashable | None:
    if name is None or name in frame:
        return name
    for column in frame:
        if column_key(column) == column_key(name):
            return column
    raise ValueError(f"{argument}={name!r} is not a column of the markers. Choose from {some(frame, 30)}.")


def _only(frame: pd.DataFrame, names: list[Hashable], what: str) -> Hashable | None:
    if len(names) > 1 and not all(frame[name].equals(frame[names[0]]) for name in names):
        raise ValueError(f"The markers' columns are ambiguous: each of {some(names)} could hold the {what}. {CURE}")
    return names[0] if names else None


def _is_cell_state(column: pd.Series) -> bool:
    """CellMarker's `cell_type` only tells normal from cancer cells. Its types are in `cell_name`."""
    if column_key(column.name) != "celltype":
        return False
    states = set(as_text(column).str.lower()) - {""}
    return bool(states) and states <= {"normal cell", "cancer cell"}
