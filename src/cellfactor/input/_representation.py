"""Reads what the user has already found in each spot: its type, its proportions, or its place in an embedding."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from cellfactor._lazy import in_memory
from cellfactor._messages import some, warn
from cellfactor._names import column_name
from cellfactor.input._columns import lookup
from cellfactor.methods import Representation

if TYPE_CHECKING:
    from collections.abc import Collection

    from anndata import AnnData
    from numpy.typing import NDArray


def read_representation(adata: AnnData, key: str, kept: NDArray[np.bool_]) -> Representation:
    """Read an entry of `obsm`, or a column of types as one share for each, which a missing type has none of."""
    stored = in_memory(lookup({**dict(adata.obs.items()), **adata.obsm}, key, "use_rep", "adata.obsm or adata.obs"))
    if isinstance(stored, pd.Series):
        if pd.api.types.is_float_dtype(stored) and (stored.dropna() % 1).any():
            raise ValueError(f"obs[{key!r}] holds numbers, not types. Put them in obsm, or pass a column of types.")
        codes, names = pd.factorize(stored[kept], sort=True)
        rows = np.flatnonzero(codes >= 0)
        values = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, codes[rows])), (len(codes), len(names)))
    else:
        names = stored.columns if isinstance(stored, pd.DataFrame) else range(stored.shape[-1])
        try:
            values = (sparse.csr_matrix(stored, dtype="f") if sparse.issparse(stored) else np.asarray(stored, "f"))[
                kept
            ]
        except (TypeError, ValueError):
            raise ValueError(f"obsm[{key!r}] must hold numbers. For types, pass their column of obs.") from None
    if values.ndim != 2 or not values.shape[1] or not np.isfinite(values.sum()):
        raise ValueError(f"use_rep={key!r} is empty, or has missing values. Fill them in, or drop those rows.")
    return Representation(values, np.array([column_name(str(name)) for name in names], object))


def check_features(representation: Representation, fitted: Collection[str], key: str) -> None:
    """Refuse a representation that shares no column with a fit's, and warn of columns that the fit never saw."""
    new = [name for name in representation.names if name not in fitted]
    if len(new) == len(representation.names):
        raise ValueError(f"{key!r} has none of the fit's types or columns ({some(fitted)}). Give both the same names.")
    if new:
        warn(f"The fit never saw {some(new)} of {key!r}, so they are left out.")
