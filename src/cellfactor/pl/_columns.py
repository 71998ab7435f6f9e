"""The columns that a plot draws: of ``obs``, and of a fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData

    from cellfactor.results import Fit

_RELIABLE = 0.5


def obs_column(adata: AnnData, column: str, cure: str) -> pd.Series:
    """Read a column, or say what to do about its absence."""
    if column not in adata.obs:
        raise KeyError(f"`adata.obs` has no column {column!r}; it has {list(adata.obs.columns)}. {cure}")
    return adata.obs[column]


def obs_groups(adata: AnnData, column: str, cure: str) -> pd.Categorical:
    """Read a column as categories that are text and in use."""
    return pd.Categorical(obs_column(adata, column, cure)).remove_unused_categories().rename_categories(str)


def present_factors(fit: Fit) -> list[str]:
    """List a fit's factors, but for the types that it found absent: a whole database names dozens."""
    if fit.tool == "snmf":
        return [name for name in fit.factors if name not in list(fit.record.get("dropped_types", ()))]
    found = [fit.factors[place] for place in np.flatnonzero(fit.loadings.any(axis=0))]
    return found if found and fit.tool == "anmf" else fit.factors


def choose_factors(fit: Fit, names: str | Sequence[str] | None, argument: str) -> list[str]:
    """Check the factors that the user names, which by default are those present."""
    if names is None:
        return present_factors(fit)
    chosen = list(dict.fromkeys(map(str, np.atleast_1d(names))))
    if not chosen or not set(chosen) <= set(fit.factors):
        raise KeyError(f"`{argument}` is {chosen}, but must name some of the fit's {argument}: {fit.factors}.")
    return chosen


def marked_names(fit: Fit) -> dict[str, str]:
    """Map the factors whose maps are mostly noise to names that say so."""
    pairs = zip(fit.factors, fit.record.get("reliability", ()), strict=False)
    return {name: f"{name} (unreliable)" for name, reliability in pairs if reliability < _RELIABLE}
