"""Reads labelled cells: the user's own, and a reference's."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor._messages import some, tell
from cellfactor._names import UNKNOWN
from cellfactor.input._columns import lookup
from cellfactor.input._expression import read_expression
from cellfactor.input._genes import match_genes
from cellfactor.input._type_names import is_no_label, label_texts
from cellfactor.methods import Reference

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData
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
    reference: AnnData,
    labels_key: str | None,
    source: Source,
    genes: pd.DataFrame,
    device: str,
    types: TypeNames,
    orthologues: Counterparts,
    *,
    needs_counts: bool = False,
) -> tuple[Reference, dict[str, Any]]:
    """Read a reference, and pair its genes with the query's table of `gene_names`. Return the notes for `uns` too."""
    if labels_key is None:
        raise ValueError(
            f"A reference needs reference_labels_key: one of {some(reference.obs, 20)}, with its cell types."
        )
    column = lookup(reference.obs, labels_key, "reference_labels_key", "reference.obs")
    data: Data = read_expression(reference, replace(source, owner="reference"), device, needs_counts=needs_counts)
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
            "`var_names` or any column of `var`."
        )
    columns = np.full(len(genes), -1)
    columns[match.genes] = match.wanted
    notes = {**match.notes("reference"), "reference_matrix": data.source.name}
    return Reference(data.expression.take_rows(labels >= 0), labels[labels >= 0], columns), notes
