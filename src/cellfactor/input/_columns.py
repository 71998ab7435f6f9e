"""Looks up what the user names by key, with errors that list the choices."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cellfactor._messages import some

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from numpy.typing import NDArray


def lookup(container: Any, key: str, argument: str, place: str) -> Any:
    """Return `container[key]`, where `argument` gave the key and `place` names the container."""
    keys = [name for name in container if name is not None]
    if not isinstance(key, str) or key not in keys:
        choices = f"Use one of {some(keys, 20)}." if keys else "It is empty; add the entry first."
        shown = repr(key) if isinstance(key, str) else f"<{type(key).__name__}>"
        raise KeyError(f"{argument}={shown} is not a key of {place}. {choices}")
    return container[key]


def read_groups(
    adata: AnnData, key: str | Sequence[str] | None, argument: str, kept: NDArray[np.bool_], owner: str = "adata"
) -> NDArray[np.intp]:
    """Return the number of each kept row's batch or section, with no gaps: one for each combination of the columns."""
    groups = np.zeros(int(kept.sum()), np.intp)
    for name in column_keys(key):
        codes, levels = pd.factorize(lookup(adata.obs, name, argument, f"{owner}.obs")[kept], sort=True)
        if (codes < 0).any():
            raise ValueError(
                f"{argument}={name!r} is missing for {(codes < 0).sum()} rows. Fill them in, or drop those rows."
            )
        groups = pd.factorize(groups * len(levels) + codes, sort=True)[0]
    return groups


def column_keys(key: Any) -> list[Any]:
    """List the columns that an argument names."""
    return [] if key is None else list(key) if isinstance(key, list | tuple | np.ndarray | pd.Index) else [key]
