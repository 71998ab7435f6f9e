"""Columns of ``obs`` that plots group by."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from anndata import AnnData


def obs_column(adata: AnnData, column: str, cure: str) -> pd.Series:
    """Read a column, or say what to do about its absence."""
    if column not in adata.obs:
        raise KeyError(f"`adata.obs` has no column {column!r}; it has {list(adata.obs.columns)}. {cure}")
    return adata.obs[column]


def obs_groups(adata: AnnData, column: str, cure: str) -> pd.Categorical:
    """Read a column as categories that are text and in use."""
    return pd.Categorical(obs_column(adata, column, cure)).remove_unused_categories().rename_categories(str)
