"""Reads a fit's slots back, for plots, tables and scores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cellfactor.results._records import read_record

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData
    from numpy.typing import NDArray

    from cellfactor.methods import Tool


@dataclass(frozen=True)
class Fit:
    """A stored fit, as it stands in an object that the user may have subset since."""

    key: str
    tool: Tool
    record: Mapping[str, Any]
    factors: list[str]
    scores: NDArray[np.float32]
    loadings: NDArray[np.float32]
    used: NDArray[np.bool_]
    genes: pd.Index
    markers: NDArray[np.float32] | None
    empty: NDArray[np.bool_]

    @property
    def params(self) -> Mapping[str, Any]:
        """The arguments of the call, without those that were `None`."""
        return self.record["params"]


def scores_slot(key: str, tool: Tool) -> str:
    """Name the entry of `obsm` that holds a fit's scores."""
    return f"{key}_proportions" if tool == "snmf" else f"X_{key}"


def read_fit(adata: AnnData, key: str | None, tool: Tool | None = None) -> Fit:
    """Read the fit stored under `key`, which must come from `tool` if one is named."""
    key, record = read_record(adata.uns, key, tool)
    symbols = record["params"].get("gene_symbols")
    markers = adata.varm.get(f"{key}_markers")
    try:
        return Fit(
            key=key,
            tool=record["tool"],
            record=record,
            factors=[str(name) for name in record["factors"]],
            scores=np.asarray(adata.obsm[scores_slot(key, record["tool"])]),
            loadings=np.asarray(adata.varm[f"{key}_loadings"]),
            used=adata.var[f"{key}_used"].to_numpy(dtype=bool),
            genes=pd.Index(adata.var[symbols].astype(str)) if symbols in adata.var else adata.var_names,
            markers=None if markers is None else np.asarray(markers),
            empty=adata.obs[f"{key}_empty"].to_numpy(dtype=bool),
        )
    except KeyError as error:
        raise KeyError(f"The fit {key!r} has lost its slot {error}. Run the tool again.") from None
