"""Reads labelled cells: the user's own, and a reference's."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cellfactor._messages import some, tell
from cellfactor._names import UNKNOWN
from cellfactor.input._columns import lookup, read_groups
from cellfactor.input._expression import read_expression
from cellfactor.input._genes import match_genes
from cellfactor.input._hierarchy import Links, nested_labels
from cellfactor.input._scale import Scale
from cellfactor.input._source import choose_source, matrix_scale
from cellfactor.input._type_names import is_no_label, label_texts
from cellfactor.methods import Reference

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray

    from cellfactor.input._aliases import Counterparts
    from cellfactor.input._expression import Data
    from cellfactor.input._source import Source
    from cellfactor.input._type_names import TypeNames

_MIN_SHARED_GENES = 10
_MIN_SHARED_PART = 0.05


def read_labels(column: pd.Series, types: TypeNames) -> NDArray[np.intp]:
    """Return each cell's type number, -1 where it has no label."""
    if gaps := [name for name in label_texts(column)[1] if is_no_label(name) and name != UNKNOWN]:
        tell(f"Reading {some(gaps)} in obs[{column.name!r}] as no label.")
    return types.add_labels(column)


def read_reference(
    reference: AnnData | pd.DataFrame,
    labels_key: str | Sequence[str] | None,
    batch_key: str | None,
    source: Source,
    genes: pd.DataFrame,
    device: str,
    types: TypeNames,
    orthologues: Counterparts,
    *,
    prefers_counts: bool = False,
) -> tuple[Reference, Links, dict[str, Any]]:
    """Read a reference, and pair its genes with the query's `gene_names`. Return its hierarchy and notes too."""
    if isinstance(reference, pd.DataFrame):
        if labels_key is not None or batch_key is not None or source.layer is not None:
            raise ValueError("A table's types are its columns. Leave out the arguments that begin with reference_.")
        reference, labels_key = _table_as_cells(reference), "type"
    keys = [labels_key] if isinstance(labels_key, str) else [] if labels_key is None else list(labels_key)
    if not keys:
        raise ValueError(
            f"A reference needs reference_labels_key: one of {some(reference.obs, 20)}, with its cell types."
        )
    column, links = nested_labels([lookup(reference.obs, key, "reference_labels_key", "reference.obs") for key in keys])
    source = choose_source(
        reference, replace(source, owner="reference"), needs_counts=prefers_counts, needs_all_genes=True
    )
    data: Data = read_expression(reference, source, device)
    labels = read_labels(column[data.expression.kept], types)
    if (labels < 0).all():
        raise ValueError(
            f"reference_labels_key={labels_key!r} labels no cell that has counts. Name a column with cell types."
        )

    match, fewest = match_genes(data.genes.names, genes, orthologues), min(len(genes), len(data.genes.names))
    if len(match.genes) < max(min(_MIN_SHARED_GENES, fewest), _MIN_SHARED_PART * fewest):
        raise ValueError(
            f"The reference ({some(data.expression.genes[:3])}, ...) shares only {len(match.genes)} genes with the "
            f"data ({some(genes.iloc[:3, 0])}, ...). Give both the same kind of gene name, such as symbols, in "
            "`var_names` or any column of `var`. A table needs its genes as its rows."
        )
    columns = np.full(len(genes), -1)
    columns[match.genes] = match.wanted
    notes = {**match.notes("reference"), "reference_matrix": data.source.name}
    cells = data.expression.take_rows(labels >= 0)
    studies = (
        None if batch_key is None else read_groups(reference, batch_key, "reference_batch_key", cells.kept, "reference")
    )
    has_counts = prefers_counts and source.values != "log" and matrix_scale(reference, data.source) is Scale.COUNTS
    return Reference(cells, labels[labels >= 0], columns, studies, has_counts), links, notes


def _table_as_cells(table: pd.DataFrame) -> AnnData:
    """Make one cell of each column of a table of genes by types."""
    if text := [name for name, column in table.items() if column.dtype.kind not in "biuf"]:
        raise ValueError(
            f"A reference table must have genes as its index and numbers in its columns, but {some(text)} holds text. "
            "If that is the genes, use .set_index() on it; if these are markers, pass them as markers."
        )
    obs = pd.DataFrame({"type": table.columns.astype(str)}, index=np.arange(table.shape[1]).astype(str))
    var = pd.DataFrame({"gene": table.index.astype(str)}, index=np.arange(len(table)).astype(str))
    return AnnData(table.to_numpy(np.float32, na_value=np.nan).T, obs, var)
