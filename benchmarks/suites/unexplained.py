"""Deconvolution where the reference lacks a type of the spots, has types that they lack, or is of another tissue."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import LABEL, UNKNOWN, Column, labelled, read
from benchmarks.suites import deconvolution
from benchmarks.suites.mixtures import POOLED, reference_for

COLUMNS = {
    "a type taken out: part that is Unknown": Column("type taken out", {"recovered": 0.5}),
    "nothing taken out: Unknown / absent types": Column("nothing taken out", {"unknown": 0.05, "absent": 0.02}),
    "another tissue: Unknown": Column("another tissue", {"unknown": 0.8}),
}
N_TAKEN_OUT = 3


class Task(deconvolution.Task):
    """A deconvolution task scored by where the shares go that no named type should get."""

    def _score(self, proportions: pd.DataFrame) -> dict[str, float]:
        unknown = np.asarray(proportions.get(UNKNOWN, 0.0))
        if self._truth is None:
            return {"unknown": float(unknown.mean())}
        named = self.reference.obs[LABEL].cat.categories
        if self.setting == "type taken out":
            hidden = self._truth[self._truth.columns.difference(named)].sum(axis=1).to_numpy()
            return {"recovered": float(np.minimum(unknown, hidden).sum() / hidden.sum())}
        absent = proportions.reindex(columns=named.difference(self._truth.columns), fill_value=0)
        return {"unknown": float(unknown.mean()), "absent": float(absent.sum(axis=1).mean())}


def tasks(data: Path | str, seed: int = 0) -> Iterator[Task]:
    """Yield every task, each with its own copy of the counts."""
    for name in POOLED:
        spots = read(data, f"spots/{name}")
        yield Task.of("nothing taken out", name, spots, seed, reference=reference_for(data, name))
        for kind in spots.obsm["true_proportions"].mean().nlargest(N_TAKEN_OUT).index:
            reference = reference_for(data, name, without=kind)
            yield Task.of("type taken out", f"{name} {kind}", spots, seed, reference=reference)
    brain, blood = read(data, "tissue/visium_mouse_brain"), labelled(read(data, "cells/pbmc3k"), "truth")
    yield Task.of("another tissue", "pbmc3k to visium_mouse_brain", brain, seed, reference=blood)
