"""Brings markers, in any form that a user holds them, into one long table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import pandas as pd

Markers: TypeAlias = Mapping[Any, Iterable[str]] | pd.DataFrame


def marker_table(markers: Markers) -> pd.DataFrame:
    """Return the columns `cell_type`, `gene` and `weight`, which is negative for negative markers."""
    if isinstance(markers, Mapping):
        rows = [
            (name, gene) for name, genes in markers.items() for gene in ([genes] if isinstance(genes, str) else genes)
        ]
        markers = pd.DataFrame(rows, columns=["cell_type", "gene"])
    if not isinstance(markers, pd.DataFrame) or not {"cell_type", "gene"} <= set(markers):
        raise TypeError(
            "markers must map each type to its genes, or be a table with the columns 'cell_type' and 'gene'."
        )
    table = markers[["cell_type", "gene"]].astype(str).map(str.strip)
    return table.assign(weight=markers.get("weight", 1.0)).drop_duplicates(["cell_type", "gene"], ignore_index=True)


def type_key(name: str) -> str:
    """Reduce a type's name to what identifies it: letter case and spacing do not."""
    return "".join(name.replace("_", " ").split()).casefold()
