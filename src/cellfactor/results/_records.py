"""A fit's entry in `uns`, which holds its model."""

from __future__ import annotations

from dataclasses import asdict, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cellfactor._lazy import in_memory
from cellfactor.methods import annotation, deconvolution, domains, embedding
from cellfactor.results._migrations import FORMAT_VERSION, migrate
from cellfactor.results._slots import kind_of

if TYPE_CHECKING:
    from collections.abc import Mapping

    from cellfactor.methods import Flavor, Model, Tool

TOOL_NAMES: dict[Tool, str] = {
    "anmf": "annotate_anmf",
    "gpnmf": "gpnmf",
    "snmf": "snmf_deconvolve",
    "domains": "spatial_domains",
}
_FLAVORS: dict[Tool, Mapping[str, Flavor[Model]]] = {
    "anmf": annotation.FLAVORS,
    "gpnmf": embedding.FLAVORS,
    "snmf": deconvolution.FLAVORS,
    "domains": domains.FLAVORS,
}


def read_record(uns: Mapping[str, Any], key: str | None, *tools: Tool) -> tuple[str, Mapping[str, Any]]:
    """Return a fit's key and its entry, in today's format. With no key, there must be only one fit."""
    stored = [name for name, entry in uns.items() if kind_of(entry) in TOOL_NAMES]
    if key is None:
        if not stored:
            raise KeyError("No cellfactor fit is stored in the object. Run one of the tools in cf.tl first.")
        if len(stored) > 1:
            raise ValueError(f"The object holds several fits. Pass key= one of {stored}.")
        (key,) = stored
    if key not in stored:
        call = f"cf.tl.{TOOL_NAMES[tools[0]]}" if tools else "one of the tools in cf.tl"
        others = f", or pass key= one of {stored}" if stored else ""
        raise KeyError(f"No cellfactor fit is stored under uns[{key!r}]. Run {call} first{others}.")
    record = uns[key]
    if record["format_version"] > FORMAT_VERSION:
        raise ValueError(f"The fit in uns[{key!r}] was written by a newer cellfactor. Upgrade cellfactor to read it.")
    if tools and record["tool"] not in tools:
        raise ValueError(
            f"uns[{key!r}] is a fit of {TOOL_NAMES[record['tool']]}. Pass the key of a fit of {TOOL_NAMES[tools[0]]}."
        )
    return key, migrate(in_memory(record))


def storable(params: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the arguments that are plain values or lists of columns, which h5ad and zarr can store."""
    plain = {name: value for name, value in params.items() if isinstance(value, str | int | float | np.generic)}
    lists = {name: value for name, value in params.items() if name.endswith("_key") and np.ndim(value) == 1}
    return plain | {name: np.array(value, object) for name, value in lists.items() if len(value)}


def model_record(model: Model, names: pd.DataFrame, params: Mapping[str, Any]) -> dict[str, Any]:
    """Describe a model. `names` has each kind of name of its genes, and `params` the arguments beside its settings."""
    return {
        "format_version": FORMAT_VERSION,
        "tool": model.tool,
        "method": next(name for name, flavor in _FLAVORS[model.tool].items() if flavor.model is type(model)),
        "factors": np.array(model.factors, dtype=object),
        "params": storable({**params, **asdict(model.settings)}),
        "model": model.to_arrays(),
        "gene_names": {"kinds": names.columns.to_numpy(object), "names": names.to_numpy(object)},
    }


def stored_model(record: Mapping[str, Any]) -> Model:
    """Undo `model_record`."""
    params = {
        name: value.item() if isinstance(value, np.generic) else value for name, value in record["params"].items()
    }
    flavor = _FLAVORS[record["tool"]][record["method"]]
    settings = replace(flavor.settings, **{s.name: params[s.name] for s in fields(flavor.settings) if s.name in params})
    return flavor.model.from_arrays(record["model"], [str(name) for name in record["factors"]], settings)


def stored_gene_names(record: Mapping[str, Any]) -> pd.DataFrame:
    """Return a column for each kind of name that a model's genes had, their own first."""
    return pd.DataFrame(record["gene_names"]["names"], columns=list(record["gene_names"]["kinds"]), dtype=object)
