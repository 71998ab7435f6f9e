"""One colour for each type, shared with scanpy and squidpy through ``uns``."""

from __future__ import annotations

from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scanpy as sc
from matplotlib.colors import is_color_like, to_hex, to_rgb

from cellfactor._lazy import in_memory
from cellfactor._names import UNKNOWN
from cellfactor.pl._columns import present_factors

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData

    from cellfactor.results import Fit

GREY = "#bbbbbb"


def fit_colors(adata: AnnData, fit: Fit) -> dict[str, str]:
    """Colours for a fit's types. Those that it found go first, to get the colours that are easiest to tell apart."""
    return type_colors(adata, fit.key, [*present_factors(fit), *fit.factors])


def type_colors(adata: AnnData, key: str | None, names: Sequence[str]) -> dict[str, str]:
    """Colours for `names`, for the categories of ``obs[key]`` and for "Unknown", which is always grey.

    Colours in ``uns[f"{key}_colors"]`` are kept. Other names get the default for their place in `names`, which does
    not change when the object is subset.
    """
    column = adata.obs.get(key)
    categorical = column is not None and isinstance(column.dtype, pd.CategoricalDtype)
    categories = [str(name) for name in column.cat.categories] if categorical else []
    stored = list(in_memory(adata.uns.get(f"{key}_colors", ())))
    colors = {}
    if len(stored) >= len(categories) and all(map(is_color_like, stored)):
        colors = {name: to_hex(color) for name, color in zip(categories, stored, strict=False)}
    colors[UNKNOWN] = GREY

    # Greyish colours would pass for "Unknown".
    defaults = [
        to_hex(c) for c in (*sc.pl.palettes.default_20, *sc.pl.palettes.default_102) if np.ptp(to_rgb(c)) > 0.15
    ]
    wanted = [name for name in dict.fromkeys([*names, *categories]) if name != UNKNOWN]
    for name, default in zip(wanted, cycle(defaults)):
        if name not in colors:
            taken = set(colors.values())
            colors[name] = next((color for color in (default, *defaults) if color not in taken), default)

    # Writing to a view would copy its whole matrix.
    if categories and not adata.is_view:
        adata.uns[f"{key}_colors"] = [colors[name] for name in categories]
    return {name: colors[name] for name in (*wanted, UNKNOWN)}
