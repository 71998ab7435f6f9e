"""The slots that a fit occupies in an AnnData object: written and read here, and nowhere else."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData
    from numpy.typing import NDArray

    from cellfactor.solvers import Factorization

Tool = Literal["anmf", "gpnmf", "snmf"]

FORMAT_VERSION = 1
UNKNOWN = "Unknown"
TOOL_NAMES: dict[Tool, str] = {"anmf": "annotate_anmf", "gpnmf": "gpnmf", "snmf": "snmf_deconvolve"}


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


def read_record(adata: AnnData, key: str | None, tool: Tool | None = None) -> tuple[str, Mapping[str, Any]]:
    """Return a fit's key and its entry in `uns`. With no key, there must be only one fit."""
    stored = [name for name, record in adata.uns.items() if isinstance(record, dict) and "format_version" in record]
    stored = [name for name in stored if adata.uns[name].get("tool") in TOOL_NAMES]
    if key is None:
        if not stored:
            raise KeyError("No cellfactor fit is stored in the object. Run one of the tools in cf.tl first.")
        if len(stored) > 1:
            raise ValueError(f"The object holds several fits. Pass key= one of {stored}.")
        (key,) = stored
    if key not in stored:
        call = f"cf.tl.{TOOL_NAMES[tool]}" if tool else "one of the tools in cf.tl"
        others = f", or pass key= one of {stored}" if stored else ""
        raise KeyError(f"No cellfactor fit is stored under uns[{key!r}]. Run {call} first{others}.")
    record = adata.uns[key]
    if record["format_version"] > FORMAT_VERSION:
        raise ValueError(f"The fit in uns[{key!r}] was written by a newer cellfactor. Upgrade cellfactor to read it.")
    if tool is not None and record["tool"] != tool:
        raise ValueError(
            f"uns[{key!r}] is a fit of {TOOL_NAMES[record['tool']]}. Pass the key of a fit of {TOOL_NAMES[tool]}."
        )
    return key, record


def read_fit(adata: AnnData, key: str | None, tool: Tool | None = None) -> Fit:
    """Read the fit stored under `key`, which must come from `tool` if one is named."""
    key, record = read_record(adata, key, tool)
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


def destination(adata: AnnData, copy: bool) -> AnnData:
    """Return the object that a result goes into."""
    if not copy:
        return adata
    return adata.to_memory(copy=True) if adata.isbacked else adata.copy()


def check_key(key: str) -> None:
    """Refuse a `key_added` that h5ad and zarr could not store."""
    if not isinstance(key, str) or not key or "/" in key:
        raise ValueError(f"key_added must be a name without '/', not {key!r}.")


def storable(params: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the arguments that are plain values, which h5ad and zarr can store."""
    return {name: value for name, value in params.items() if isinstance(value, str | int | float | np.generic)}


def history(result: Factorization) -> dict[str, Any]:
    """Return what `uns` keeps of how a fit went."""
    return {"loss_history": result.loss_history, "n_iter": result.n_iter, "converged": result.converged}


def column_name(name: str) -> str:
    """Spell a type as h5ad and zarr can store it, which is without a slash."""
    return name.replace("/", "_")


def column_names(names: Sequence[str]) -> list[str]:
    """Turn type names into column names, which must stay distinct."""
    columns = [column_name(name) for name in names]
    uses = Counter(columns)
    if clashes := [name for name, column in zip(names, columns, strict=True) if uses[column] > 1]:
        raise ValueError(f"The types {clashes} get the same column name once '/' becomes '_'. Rename one of them.")
    return columns


def numbered_factors(count: int, taken: Sequence[str] = ()) -> list[str]:
    """Name factors that have no type."""
    names = (f"factor_{number + 1}" for number in range(count + len(taken)))
    return [name for name in names if name not in taken][:count]


def named_categories(codes: NDArray[np.integer], factors: Sequence[str]) -> pd.Categorical:
    """Name each row's factor, a code of -1 being `"Unknown"`."""
    codes = np.where(codes < 0, len(factors), codes)
    return pd.Categorical.from_codes(codes, pd.Index([*factors, UNKNOWN], dtype=object)).remove_unused_categories()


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
    obs: Mapping[str, Any] | None = None,
    usages: NDArray[np.floating] | None = None,
) -> None:
    """Store a finished fit in place of any earlier one under `key`.

    `loadings` and `markers` have a row for each gene of `adata`; the keys of `obs` are suffixes to `key`.
    """
    columns = column_names(factors)
    scores, loadings = scores.astype(np.float32), loadings.astype(np.float32)
    obsm = pd.DataFrame(scores, adata.obs_names, columns) if tool == "snmf" else scores
    varm = loadings if tool == "gpnmf" else pd.DataFrame(loadings, adata.var_names, columns)
    record = {"format_version": FORMAT_VERSION, "tool": tool, "factors": np.array(factors, dtype=object), **record}
    record["params"] = storable(record["params"])

    # Nothing below can fail, so an error leaves the object as it was.
    adata.uns[key] = record
    adata.uns.pop(f"{key}_colors", None)
    adata.obsm[scores_slot(key, tool)] = obsm
    if usages is not None:
        adata.obsm[f"{key}_usages"] = usages.astype(np.float32)
    adata.varm[f"{key}_loadings"] = varm
    adata.varm.pop(f"{key}_markers", None)
    if markers is not None:
        adata.varm[f"{key}_markers"] = pd.DataFrame(markers.astype(np.float32), adata.var_names, columns)
    adata.var[f"{key}_used"] = used
    if f"{key}_disputed" in adata.obs:
        del adata.obs[f"{key}_disputed"]
    for suffix, values in {**(obs or {}), "_empty": empty}.items():
        adata.obs[key + suffix] = values
