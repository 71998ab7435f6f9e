"""Brings the `uns` entry of an earlier release up to date as it is read. The user's object is not changed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Mapping

Record: TypeAlias = "Mapping[str, Any]"


def _to_version_2(record: Record) -> Record:
    names = {"prices": "penalties", "landmark_usages": "landmark_shares"}
    params = dict(record["params"])
    model = {names.get(name, name): array for name, array in record["model"].items()}
    if "landmark_shares" in model:
        model["landmark_shares"] = model["landmark_shares"] / model["landmark_shares"].sum(axis=1, keepdims=True)
        # Version 1 noted the neighbours that were asked for, and gave few cells fewer.
        params["n_neighbors"] = min(int(params["n_neighbors"]), max(3, len(model["landmark_shares"]) // 25))
    gene_names = {"kinds": np.array(["var_names"], object), "names": np.asarray(model["genes"], object)[:, None]}
    # Both flavors of the annotation stored the model that the paper's still has.
    method = "paper" if record["tool"] == "anmf" else params["flavor"]
    return {**record, "method": method, "params": params, "model": model, "gene_names": gene_names}


def _unchanged(record: Record) -> Record:
    return record


_STEPS = [_to_version_2, _unchanged, _unchanged]  # version 3 added arrays that a model may lack, and 4 the domains
FORMAT_VERSION = len(_STEPS) + 1


def migrate(record: Record) -> Record:
    """Apply each step that an entry has not been through."""
    for step in _STEPS[record["format_version"] - 1 :]:
        record = step(record)
    return {**record, "format_version": FORMAT_VERSION}
