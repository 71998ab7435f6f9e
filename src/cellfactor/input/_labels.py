"""Cell types from labels and references, under one list of names."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cellfactor._messages import some
from cellfactor._names import UNKNOWN, column_names, type_key
from cellfactor.input._columns import lookup
from cellfactor.input._expression import read_expression
from cellfactor.input._genes import pair_genes, symbols_hint
from cellfactor.methods import Reference

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from numpy.typing import NDArray

    from cellfactor.geometry import Expression
    from cellfactor.input._expression import Data, Source
    from cellfactor.input._genes import Counterparts

_MIN_SHARED_GENES = 10
_MIN_SHARED_PART = 0.05


class TypeNames:
    """The types of a fit. Names that differ only in case or spacing are one type, spelled as it first came."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._places = {type_key(UNKNOWN): -1, "": -1, "nan": -1}

    def add(self, names: Sequence[str]) -> NDArray[np.intp]:
        """Return each name's number, -1 being no type."""
        for name in names:
            if type_key(name) not in self._places:
                self._places[type_key(name)] = len(self.names)
                self.names.append(name)
        column_names(self.names)  # a clash should fail before the fit, not after it
        return np.array([self._places[type_key(name)] for name in names], np.intp)

    def add_labels(self, labels: pd.Series) -> NDArray[np.intp]:
        """Return each cell's type number, -1 where it has no label."""
        codes, values = pd.factorize(
            labels, sort=isinstance(labels.dtype, pd.CategoricalDtype) or labels.dtype != object
        )
        # Whole-number labels turn into floats as soon as one is missing.
        names = [f"{value:.0f}" if isinstance(value, float) and value.is_integer() else str(value) for value in values]
        order = np.argsort(names) if labels.dtype == object else np.arange(len(names))
        places = np.full(len(names) + 1, -1)
        places[order] = self.add([names[at] for at in order])
        return places[codes]


def read_labels(adata: AnnData, key: str | None, expression: Expression, types: TypeNames) -> NDArray[np.intp] | None:
    """Return the type number of each row of `expression`, -1 where it has no label."""
    if key is None:
        return None
    return types.add_labels(lookup(adata.obs, key, "labels_key", "adata.obs")[expression.kept])


def read_reference(
    reference: AnnData | None,
    labels_key: str | None,
    source: Source,
    data: Data,
    types: TypeNames,
    orthologues: Counterparts,
    *,
    needs_counts: bool = False,
) -> Reference | None:
    """Read a reference onto the query's device, and pair its genes with the query's."""
    if reference is None:
        if labels_key is not None or source.layer is not None:
            raise ValueError("reference_labels_key and reference_layer describe a reference. Pass reference= too.")
        return None
    if labels_key is None:
        raise ValueError(
            f"A reference needs reference_labels_key: one of {some(reference.obs, 20)}, with its cell types."
        )
    column = lookup(reference.obs, labels_key, "reference_labels_key", "reference.obs")
    source = replace(source, owner="reference")
    query = data.expression
    theirs_data = read_expression(reference, source, query.counts.device.name, needs_counts=needs_counts)
    expression = theirs_data.expression
    labels = types.add_labels(column[expression.kept])
    if (labels < 0).all():
        raise ValueError(
            f"reference_labels_key={labels_key!r} labels no cell that has counts. Name a column with cell types."
        )

    own, theirs = pair_genes(query.genes, expression.genes, orthologues)
    fewest = min(len(query.genes), len(expression.genes))
    if len(own) < max(min(_MIN_SHARED_GENES, fewest), _MIN_SHARED_PART * fewest):
        hint = symbols_hint(expression.genes, data.var) or symbols_hint(query.genes, theirs_data.var, "reference")
        raise ValueError(
            f"The reference ({some(expression.genes[:3])}, ...) shares only {len(own)} genes with the data "
            f"({some(query.genes[:3])}, ...). {hint or 'Give both the same kind of gene name, such as symbols.'}"
        )
    columns = np.full(len(query.genes), -1)
    columns[own] = theirs
    return Reference(expression.take_rows(labels >= 0), labels[labels >= 0], columns)
