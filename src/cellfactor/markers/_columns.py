"""Recognises what each column of a marker table holds."""

import re
from collections.abc import Hashable, Iterable

import pandas as pd

from cellfactor._messages import some
from cellfactor.markers._text import MISSING, SIGNS, as_text, as_words

# For each role, groups of names from the surest to the vaguest. Two columns in one group are ambiguous.
_NAMES = {
    "type": [
        "celltype celltypes cellname celltypename",
        "cluster clusters group type label annotation population identity cell class geneset term",
        "cellstate state subtype lineage leiden louvain name",
    ],
    "gene": [
        "gene genes symbol genesymbol genesymbols officialgenesymbol hgncsymbol mgisymbol genesymbolmore1",
        "marker markers markergene markergenes cellmarker positive pos positivemarkers positivegenes",
        "names target feature features genename genenames",
        "geneid ensembl ensemblid entrez entrezid",
    ],
    "negative": ["genesymbolmore2 negative neg negativemarkers negativegenes"],
    "source": ["source"],
    "alias": ["marker"],
    "weight": ["weight weights", "mor sign direction"],
    "tissue": ["tissue tissues tissuetype tissueclass organ"],
    "species": ["species speciestype organism"],
    "cancer": ["cancertype"],
    "effect": ["avglog2fc avglogfc logfoldchanges log2foldchange logfoldchange logfc log2fc avgdiff"],
    "p": ["pvaladj pvalsadj padj fdr adjpval qvalue", "pval pvals pvalue"],
    "score": ["scores stat"],
}
_ROW_NAMES = {"", "x", "index", "unnamed0", "no", "rank"}  # how R, pandas and people head the column before a table
_ASIDES = re.compile(r"|index|unnamed\d+|(?:note|comment|remark|source|reference|citation|doi|pmid|url)s?")


def column_key(name: object) -> str:
    """Reduce a column's name to its letters and digits."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def columns_for(role: str, names: Iterable[Hashable]) -> list[Hashable]:
    """Return the names that fit a role best."""
    keys = {name: column_key(name) for name in names}
    fitting = ([name for name, key in keys.items() if key in group] for group in map(str.split, _NAMES[role]))
    return next(filter(None, fitting), [])


def main_columns(frame: pd.DataFrame) -> list[Hashable]:
    """Return the columns that have a name, and hold neither notes nor row numbers."""
    return [name for name in frame if not (_ASIDES.fullmatch(column_key(name)) or _is_row_number(frame[name]))]


def row_names(frame: pd.DataFrame) -> Hashable:
    """Return the column that was an index of names, if there is one."""
    return next((name for name in frame if column_key(name) in _ROW_NAMES and not _is_row_number(frame[name])), None)


def type_and_gene(frame: pd.DataFrame, type_column: str | None, gene_column: str | None) -> tuple[Hashable, Hashable]:
    """Return the columns of types and of genes, or `None` for one that nothing names."""
    if type_column is None and columns_for("cancer", frame) and "cellname" in map(column_key, frame):
        type_column = "cell_name"  # CellMarker's `cell_type` only tells normal from cancer cells
    types, genes = _column(frame, "type", type_column, gene_column), _column(frame, "gene", gene_column, type_column)
    index, tested = row_names(frame), columns_for("effect", frame)
    others = set(main_columns(frame)) - {types, genes, index}.union(*(columns_for(role, frame) for role in _NAMES))
    # decoupler's types are its `source`, opposite a `target`. Beside any other candidate, a source is a citation.
    if types is None and (column_key(genes) == "target" or (not others and index is None)):
        types = next(iter(columns_for("source", frame)), None)
    # Row names stand in for the one that is missing. Those of test results are always genes.
    if genes is None:
        return types, index if types is not None and (tested or not others) else None
    return index if types is None and not (tested or others) else types, genes


def sign_column(frame: pd.DataFrame) -> Hashable:
    """Find the column that tells positive from negative markers, whatever its title."""
    found = [name for name in frame if "strand" not in column_key(name) and _holds_signs(frame[name])]
    if len(found := columns_for("weight", found) or found) > 1:
        raise ValueError(f"Each of {some(found)} could hold the markers' signs. Head the one that does 'sign'.")
    return found[0] if found else None


def _holds_signs(column: pd.Series) -> bool:
    if column.dtype.kind in "iuf":
        return set(column.dropna()) == {1, -1}
    words = as_words(column.dropna().astype(str).drop_duplicates())
    words = words[~words.isin(MISSING)]
    # Yes and no may answer any question, and a dash alone only fills a gap.
    telling = words.isin(["+", "negative", "neg", "down"]).any()
    return set(words) == {"1", "-1"} or (telling and words.isin(SIGNS).mean() >= 0.5)


def _is_row_number(column: pd.Series) -> bool:
    return column_key(column.name) in _ROW_NAMES and as_text(column).str.fullmatch(r"\d*").all()


def _column(frame: pd.DataFrame, role: str, chosen: str | None, taken: str | None) -> Hashable:
    if chosen is None:
        names = columns_for(role, [name for name in frame if column_key(name) != column_key(taken)])
    else:
        names = [chosen] if chosen in frame else [name for name in frame if column_key(name) == column_key(chosen)]
        if not names:
            raise ValueError(f"{role}_column={chosen!r} is not a column of the markers. Choose from {some(frame, 30)}.")
    if not all(frame[name].equals(frame[names[0]]) for name in names):
        raise ValueError(f"Each of {some(names)} could hold the {role}s. Keep one, or name it with {role}_column=.")
    return names[0] if names else None
