"""A fit's entry in `uns`, which holds its model."""

from __future__ import annotations

from dataclasses import asdict, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor.methods import annotation, deconvolution, embedding
from cellfactor.results._migrations import FORMAT_VERSION, migrate

if TYPE_CHECKING:
    from collections.abc import Mapping

    from cellfactor.methods import Flavor, Model, Tool

TOOL_NAMES: dict[Tool, str] = {"anmf": "annotate_anmf", "gpnmf": "gpnmf", "snmf": "snmf_deconvolve"}
_FLAVORS: dict[Tool, Mapping[str, Flavor[Model]]] = {
    "anmf": annotation.FLAVORS,
    "gpnmf": embedding.FLAVORS,
    "snmf": deconvolution.FLAVORS,
}


def read_record(uns: Mapping[str, Any], key: str | None, tool: Tool | None = None) -> tuple[str, Mapping[str, Any]]:
    """Return a fit's key and its entry, in today's format. With no key, there must be only one fit."""
    stored = [name for name, record in uns.items() if isinstance(record, dict) and "format_version" in record]
    stored = [name for name in stored if uns[name].get("tool") in TOOL_NAMES]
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
    record = uns[key]
    if record["format_version"] > FORMAT_VERSION:
        raise ValueError(f"The fit in uns[{key!r}] was written by a newer cellfactor. Upgrade cellfactor to read it.")
    if tool is not None and record["tool"] != tool:
        raise ValueError(
            f"uns[{key!r}] is a fit of {TOOL_NAMES[record['tool']]}. Pass the key of a fit of {TOOL_NAMES[tool]}."
        )
    return key, migrate(record)


def storable(params: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the arguments that are plain values, which h5ad and zarr can store."""
    return {name: value for name, value in params.items() if isinstance(value, str | int | float | np.generic)}


def model_record(model: Model, params: Mapping[str, Any]) -> dict[str, Any]:
    """Describe a model. `params` are the call's arguments that are not among its settings."""
    return {
        "format_version": FORMAT_VERSION,
        "tool": model.tool,
        "factors": np.array(model.factors, dtype=object),
        "params": storable({**params, **asdict(model.settings)}),
        "model": model.to_arrays(),
    }


def stored_model(record: Mapping[str, Any]) -> Model:
    """Undo `model_record`."""
    params = {
        name: value.item() if isinstance(value, np.generic) else value for name, value in record["params"].items()
    }
    flavor = _FLAVORS[record["tool"]][params["flavor"]]
    settings = replace(flavor.settings, **{s.name: params[s.name] for s in fields(flavor.settings) if s.name in params})
    return flavor.model.from_arrays(record["model"], [str(name) for name in record["factors"]], settings)
