"""Which slots a result takes, and whether they are free: what we did not write is never replaced."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from cellfactor.methods import Result, annotation, deconvolution, domains, embedding

if TYPE_CHECKING:
    from anndata import AnnData

    from cellfactor.methods import Tool

Kind: TypeAlias = Literal["anmf", "gpnmf", "snmf", "domains", "rank", "markers", "graph", "mixing"]

_RESULTS: dict[str, type[Result]] = {
    "anmf": annotation.Annotation,
    "gpnmf": embedding.Embedding,
    "snmf": deconvolution.Deconvolution,
    "domains": domains.Domains,
}
_NOT_BY_ROW = {"model", "history", "scores", "pooled_spots"}
_TABLES = {"snmf": "proportions", "domains": "probabilities"}


def scores_slot(key: str, tool: str) -> str:
    """Name the entry of `obsm` that holds a fit's scores."""
    return f"{key}_{_TABLES[tool]}" if tool in _TABLES else f"X_{key}"


def row_slots(key: str, tool: str) -> dict[str, str]:
    """Map each field of a tool's result, but for the scores, to its name in `obs` or `obsm`."""
    names = [part.name for part in fields(_RESULTS[tool]) if part.name not in _NOT_BY_ROW]
    return {name: key if name == "calls" else f"{key}_{name}" for name in names}


def graph_slots(key: str) -> dict[str, str]:
    """Name a graph's entries in `obsp` as scanpy does."""
    return {f"{name}_key": name if key == "neighbors" else f"{key}_{name}" for name in ("connectivities", "distances")}


def marker_notes_key(uns: Mapping[str, Any], key: str) -> str:
    """Say where the notes on `varm[key]` belong. People keep their own markers in `uns["markers"]`."""
    return key if key not in uns or kind_of(uns[key]) == "markers" else f"{key}_matrix"


def kind_of(entry: Any) -> str | None:
    """Say which of our functions wrote an entry of `uns`, if any did."""
    if not isinstance(entry, Mapping):
        return None
    if "format_version" in entry and "factors" in entry:
        return str(entry.get("tool"))
    params = entry["params"] if isinstance(entry.get("params"), Mapping) else {}
    signs = {
        "rank": {"best", "ranks", "log_likelihood"} <= entry.keys(),
        "markers": {"types", "missing_markers"} <= entry.keys(),
        "graph": "mutual" in params,
        "mixing": {"tau", "spatial_key"} <= params.keys(),
    }
    return next((kind for kind, found in signs.items() if found), None)


def _slots(key: str, kind: str) -> set[tuple[str, str]]:
    if kind not in _RESULTS:
        others = {
            "rank": [],
            "markers": [("varm", key)],
            "graph": [("obsp", name) for name in graph_slots(key).values()],
            "mixing": [("obsp", key)],
        }
        return {("uns", key), *others[kind]}
    names = row_slots(key, kind)
    return {
        ("uns", key),
        ("obsm", scores_slot(key, kind)),
        ("var", f"{key}_used"),
        *(("varm", f"{key}_{name}") for name in ("loadings", "markers")),
        *((slot, name) for slot in ("obs", "obsm") for name in names.values()),
    }


def own_slots(adata: AnnData, key: str) -> set[tuple[str, str]]:
    """List the slots of an earlier fit under `key`, of whichever tool."""
    tools: list[str] = [tool for tool in _RESULTS if tool == kind_of(adata.uns.get(key))]
    slots = _slots(key, tools[0]) if tools else set()
    if not tools and f"{key}_empty" in adata.obs:  # `anndata.concat` drops `uns`, and keeps the rest
        slots = {slot for tool in _RESULTS for slot in _slots(key, tool)} - {("uns", key)}
    return {(slot, name) for slot, name in slots if name in getattr(adata, slot)}


def check_target(adata: AnnData, key: str, kind: Kind | Tool, copy: bool) -> None:
    """Refuse, before any work is done, a result that could not be stored or would replace the user's own data."""
    if not isinstance(key, str) or not key or "/" in key:
        raise ValueError(f"key_added must be a name without '/', not {key!r}.")
    if adata.isbacked and adata.is_view and not copy:
        raise ValueError("A view of a backed file cannot hold results. Pass copy=True, or call .to_memory() first.")
    wanted, own = _slots(key, kind), own_slots(adata, key) if kind in _RESULTS else set()
    notes = marker_notes_key(adata.uns, key) if kind == "markers" else key
    if kind_of(adata.uns.get(notes)) == kind and kind not in _RESULTS:
        return
    wanted = wanted - {("uns", key)} | {("uns", notes)}
    if taken := sorted(f"{slot}[{name!r}]" for slot, name in wanted - own if name in getattr(adata, slot)):
        raise ValueError(
            f"key_added={key!r} would replace {' and '.join(taken)}, which this function did not write. "
            "Pass another key_added, or delete that first."
        )


def destination(adata: AnnData, copy: bool) -> AnnData:
    """Return the object that a result goes into."""
    if not copy:
        return adata
    return adata.to_memory(copy=True) if adata.isbacked else adata.copy()
