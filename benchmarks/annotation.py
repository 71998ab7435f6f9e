"""Annotation: name each cell's type from markers, a few labels, a reference, or a mix."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from benchmarks.common import LABEL, Markers, blind, read_markers

SETTINGS = ("markers", "labels + markers", "labels", "reference + markers", "reference")
COLUMNS = {setting: (setting, ("accuracy",)) for setting in SETTINGS}
PAIRS = {"pancreas": ("baron_human", "baron_mouse"), "brain": ("zeisel", "darmanis"), "pbmc": ("pbmc3k", "kang")}
DRAWS = ("labels_0", "labels_1")


@dataclass(frozen=True)
class Task:
    """The public fields are all that a method may use. Evidence that the setting lacks is ``None``."""

    setting: str
    name: str
    query: ad.AnnData
    markers: Markers | None
    labels_key: str | None
    reference: ad.AnnData | None
    reference_labels_key: str | None
    _truth: np.ndarray = field(repr=False)  # missing where a cell is not scored

    def score(self, predicted: ArrayLike) -> dict[str, float]:
        """Score one type name for each cell of the query. ``"Unknown"`` is simply wrong."""
        scored = pd.notna(self._truth)
        return {"accuracy": float(np.mean(np.asarray(predicted, dtype=object)[scored] == self._truth[scored]))}


def _task(
    setting: str,
    name: str,
    cells: ad.AnnData,
    *,
    markers: Markers | None = None,
    draw: str | None = None,
    source: ad.AnnData | None = None,
) -> Task:
    truth = cells.obs["truth"].astype(object)
    if draw:
        truth = truth.where(cells.obs[draw].isna())
    reference = None
    if source is not None:
        source = source[source.obs["truth"].notna()]
        reference = blind(source, prefix="reference", **{LABEL: source.obs["truth"]})
        if markers is None:  # nothing names the types that the reference lacks
            truth = truth.where(truth.isin(set(source.obs["truth"])))
    return Task(
        setting=setting,
        name=name,
        query=blind(cells, **({LABEL: cells.obs[draw]} if draw else {})),
        markers=markers,
        labels_key=LABEL if draw else None,
        reference=reference,
        reference_labels_key=None if reference is None else LABEL,
        _truth=truth.to_numpy(),
    )


def tasks(data: Path | str) -> Iterator[Task]:
    """Yield every task, each with its own copy of the counts."""
    data = Path(data)
    for tissue, pair in PAIRS.items():
        markers = read_markers(data / "markers" / f"{tissue}.json")
        cells = {name: ad.read_h5ad(data / "cells" / f"{name}.h5ad") for name in pair}
        for name, other in (pair, pair[::-1]):
            query, source, transfer = cells[name], cells[other], f"{other} to {name}"
            yield _task("markers", name, query, markers=markers)
            for draw in DRAWS:
                yield _task("labels + markers", f"{name} {draw}", query, markers=markers, draw=draw)
            yield _task("reference + markers", transfer, query, markers=markers, source=source)
            yield _task("reference", transfer, query, source=source)
    query = ad.read_h5ad(data / "cells" / "endocrinogenesis.h5ad")
    for draw in DRAWS:
        yield _task("labels", f"endocrinogenesis {draw}", query, draw=draw)
