"""Brings the `uns` entry of an earlier release up to date as it is read. The user's object is not changed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from collections.abc import Mapping

Record: TypeAlias = "Mapping[str, Any]"


def _to_version_2(record: Record) -> Record:
    names = {"prices": "penalties", "landmark_usages": "landmark_shares"}
    model = {names.get(name, name): array for name, array in record["model"].items()}
    if "landmark_shares" in model:
        model["landmark_shares"] = model["landmark_shares"] / model["landmark_shares"].sum(axis=1, keepdims=True)
    return {**record, "model": model}


_STEPS = [_to_version_2]
FORMAT_VERSION = len(_STEPS) + 1


def migrate(record: Record) -> Record:
    """Apply each step that an entry has not been through."""
    for step in _STEPS[record["format_version"] - 1 :]:
        record = step(record)
    return {**record, "format_version": FORMAT_VERSION}
