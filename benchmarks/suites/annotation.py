"""Annotation: name each cell's type from markers, a few labels, a reference, or a mix."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import anndata as ad
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from benchmarks.common import LABEL, UNKNOWN, Column, Markers, blind, labelled, read, read_markers

FLOORS = {"markers": 0.945, "labels + markers": 0.947, "labels": 0.84, "reference + markers": 0.954, "reference": 0.957}
SETTINGS = tuple(FLOORS)
COLUMNS = {setting: Column(setting, {"accuracy": floor, "sure_errors": None}) for setting, floor in FLOORS.items()}
PAIRS = {"pancreas": ("baron_human", "baron_mouse"), "brain": ("zeisel", "darmanis"), "pbmc": ("pbmc3k", "kang")}
DRAWS = ("labels_0", "labels_1")
SURE = 0.8


class Calls(NamedTuple):
    """A type's name for each cell, and its probability if the method has one."""

    names: ArrayLike
    confidence: ArrayLike | None = None


@dataclass(frozen=True)
class Task:
    """The public fields are all that a method may use. Evidence that the setting lacks is ``None``."""

    setting: str
    name: str
    query: ad.AnnData
    markers: Markers | pd.DataFrame | None  # a table is as `cellfactor.read_markers` gives it
    labels_key: str | None
    reference: ad.AnnData | None
    reference_labels_key: str | None
    _truth: np.ndarray = field(repr=False)  # missing where a cell is not scored
    seed: int = 0

    @classmethod
    def of(
        cls,
        setting: str,
        name: str,
        cells: ad.AnnData,
        truth: pd.Series,
        seed: int,
        *,
        markers: Markers | pd.DataFrame | None = None,
        labels: pd.Series | None = None,
        reference: ad.AnnData | None = None,
    ) -> Self:
        """Hide all but the evidence. Cells that are given a label are not scored."""
        return cls(
            setting=setting,
            name=name,
            query=blind(cells, **({} if labels is None else {LABEL: labels})),
            markers=markers,
            labels_key=None if labels is None else LABEL,
            reference=reference,
            reference_labels_key=None if reference is None else LABEL,
            _truth=(truth if labels is None else truth.where(labels.isna())).to_numpy(object),
            seed=seed,
        )

    def score(self, calls: Calls | ArrayLike) -> dict[str, float]:
        """Score calls, or bare names. ``"Unknown"`` is wrong unless it is the truth, but is never a sure error."""
        names, confidence = calls if isinstance(calls, Calls) else Calls(calls)
        scored = pd.notna(self._truth)
        truth, names = self._truth[scored], np.asarray(names, dtype=object)[scored]
        right = self._right(truth, names)
        scores = {"accuracy": float(right.mean()), **self._more_scores(truth, names)}
        if confidence is not None:
            sure = np.asarray(confidence)[scored] >= SURE
            scores["sure_errors"] = float(np.mean(sure & ~right & (names != UNKNOWN)))
        return scores

    def _right(self, truth: np.ndarray, names: np.ndarray) -> np.ndarray:
        return names == truth

    def _more_scores(self, truth: np.ndarray, names: np.ndarray) -> dict[str, float]:
        return {}


def among(truth: pd.Series, types: ArrayLike) -> pd.Series:
    """Leave only the cells of these types to be scored."""
    return truth.where(truth.isin(set(types)))


def tasks(data: Path | str, seed: int = 0) -> Iterator[Task]:
    """Yield every task, each with its own copy of the counts. The labels are the files' draws, whatever the seed."""
    for tissue, pair in PAIRS.items():
        markers = read_markers(Path(data) / "markers" / f"{tissue}.json")
        for name, other in (pair, pair[::-1]):
            cells, source, transfer = read(data, f"cells/{name}"), read(data, f"cells/{other}"), f"{other} to {name}"
            task = partial(Task.of, cells=cells, truth=cells.obs["truth"], seed=seed)
            yield task("markers", name, markers=markers)
            for draw in DRAWS:
                yield task("labels + markers", f"{name} {draw}", markers=markers, labels=cells.obs[draw])
            yield task("reference + markers", transfer, markers=markers, reference=labelled(source, "truth"))
            named = among(cells.obs["truth"], source.obs["truth"])  # nothing names the types that the reference lacks
            yield task("reference", transfer, truth=named, reference=labelled(source, "truth"))
    cells = read(data, "cells/endocrinogenesis")
    for draw in DRAWS:
        yield Task.of("labels", f"endocrinogenesis {draw}", cells, cells.obs["truth"], seed, labels=cells.obs[draw])
