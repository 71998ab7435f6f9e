"""Annotation of blood cells from whole marker databases, cut only to the tissue."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import cellfactor as cf
from benchmarks.common import Column, read
from benchmarks.suites import annotation

COLUMNS = {"accuracy / sure errors": Column("databases", {"accuracy": 0.88, "sure_errors": 0.04})}
DATABASES = {
    "ScType": ("ScTypeDB_full.xlsx", "Immune system"),
    "PanglaoDB": ("PanglaoDB_markers_27_Mar_2020.tsv", ["Immune system", "Blood"]),
}


@dataclass(frozen=True)
class Task(annotation.Task):
    """An annotation task in which a name is right if it matches its cell's pattern: a parent does, a sibling not."""

    _patterns: dict[str, str] = field(default_factory=dict, repr=False)

    def _right(self, truth: np.ndarray, names: np.ndarray) -> np.ndarray:
        pairs = zip(truth, names, strict=True)
        return np.array([re.search(self._patterns[kind], name.lower()) is not None for kind, name in pairs])


@cache
def _markers(data: Path, database: str) -> pd.DataFrame:
    file, tissue = DATABASES[database]
    return cf.read_markers(data / "marker_files" / file, tissue=tissue)


def tasks(data: Path | str, seed: int = 0) -> Iterator[Task]:
    """Yield a task for each dataset and database."""
    patterns = json.loads((Path(data) / "markers" / "accepted_names.json").read_text(encoding="utf-8"))
    for name in annotation.PAIRS["pbmc"]:
        cells = read(data, f"cells/{name}")
        for database in DATABASES:
            markers = _markers(Path(data), database).copy()
            task = Task.of("databases", f"{database} to {name}", cells, cells.obs["truth"], seed, markers=markers)
            yield replace(task, _patterns=patterns)
