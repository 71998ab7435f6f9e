"""Writes a finished fit into its slots, all at once."""

from __future__ import annotations

from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cellfactor._names import column_names
from cellfactor.methods import Result
from cellfactor.results._migrations import FORMAT_VERSION
from cellfactor.results._read import scores_slot
from cellfactor.results._records import model_record

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData
    from numpy.typing import NDArray

    from cellfactor.methods import Tool


def destination(adata: AnnData, copy: bool) -> AnnData:
    """Return the object that a result goes into."""
    if not copy:
        return adata
    return adata.to_memory(copy=True) if adata.isbacked else adata.copy()


def check_key(key: str) -> None:
    """Refuse a `key_added` that h5ad and zarr could not store."""
    if not isinstance(key, str) or not key or "/" in key:
        raise ValueError(f"key_added must be a name without '/', not {key!r}.")


def write_result(
    adata: AnnData,
    key: str,
    result: Result,
    var_genes: pd.Index,
    params: Mapping[str, Any],
    *,
    markers: pd.DataFrame | None = None,
    notes: Mapping[str, Any] | None = None,
) -> None:
    """Store a method's result: each of its own fields goes under `{key}_{field}`, and its calls under `key`.

    `var_genes` names the rows of `var`, and `markers` are genes by types.
    """
    model = result.model
    names = [part.name for part in fields(result) if part not in fields(Result)]
    own = {"" if name == "calls" else f"_{name}": getattr(result, name) for name in names}
    loadings = pd.DataFrame(model.loadings[:, : len(model.factors)], model.genes)
    write_fit(
        adata,
        key,
        model.tool,
        factors=model.factors,
        scores=result.scores,
        loadings=loadings.reindex(var_genes, fill_value=0).to_numpy(),
        used=var_genes.isin(model.genes),
        empty=result.empty,
        markers=None if markers is None else markers.reindex(var_genes, columns=model.factors, fill_value=0).to_numpy(),
        by_row={suffix: values for suffix, values in own.items() if values is not None},
        record={**model_record(model, params), **result.history._asdict(), **(notes or {})},
    )


def write_fit(
    adata: AnnData,
    key: str,
    tool: Tool,
    *,
    factors: Sequence[str],
    scores: NDArray[np.floating],
    loadings: NDArray[np.floating],
    used: NDArray[np.bool_],
    empty: NDArray[np.bool_],
    record: Mapping[str, Any],
    markers: NDArray[np.floating] | None = None,
    by_row: Mapping[str, Any] | None = None,
) -> None:
    """Store a finished fit in place of any earlier one under `key`.

    `loadings` and `markers` have a row for each gene of `adata`; the keys of `by_row` are suffixes to `key`.
    """
    columns = column_names(factors)
    scores, loadings = scores.astype(np.float32), loadings.astype(np.float32)
    obsm = pd.DataFrame(scores, adata.obs_names, columns) if tool == "snmf" else scores
    varm = loadings if tool == "gpnmf" else pd.DataFrame(loadings, adata.var_names, columns)
    record = {**record, "format_version": FORMAT_VERSION, "tool": tool, "factors": np.array(factors, dtype=object)}

    # Nothing below can fail, so an error leaves the object as it was.
    adata.uns[key] = record
    adata.uns.pop(f"{key}_colors", None)
    adata.obsm[scores_slot(key, tool)] = obsm
    adata.varm[f"{key}_loadings"] = varm
    adata.varm.pop(f"{key}_markers", None)
    if markers is not None:
        adata.varm[f"{key}_markers"] = pd.DataFrame(markers.astype(np.float32), adata.var_names, columns)
    adata.var[f"{key}_used"] = used
    if f"{key}_disputed" in adata.obs:
        del adata.obs[f"{key}_disputed"]
    for suffix, values in {**(by_row or {}), "_empty": empty}.items():
        if values.ndim == 1:
            adata.obs[key + suffix] = values
        else:
            adata.obsm[key + suffix] = values.astype(np.float32)
