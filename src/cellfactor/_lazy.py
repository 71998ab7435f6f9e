"""Loads the small parts of an object that `anndata.experimental.read_lazy` left in their file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anndata import AnnData


def in_memory(value: Any) -> Any:
    """Return a table, an array or a dictionary of them. Dictionaries are copied, and what is in memory is not."""
    if hasattr(value, "to_memory"):
        return value.to_memory()
    if isinstance(value, Mapping):
        return {name: in_memory(entry) for name, entry in value.items()}
    return value.compute() if hasattr(value, "__dask_graph__") else value


def load_annotations(adata: AnnData) -> None:
    """Keep `obs` and `var` in memory from now on."""
    for name in ("obs", "var"):
        if hasattr(table := getattr(adata, name), "to_memory"):
            setattr(adata, name, table.to_memory())
