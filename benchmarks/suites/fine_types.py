"""Annotation of each study's own fine types, from half of its cells or from labels on a tenth."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from benchmarks.common import Column, even_half, labelled, read
from benchmarks.suites import annotation
from benchmarks.suites.annotation import among

COLUMNS = {
    "reference": Column("fine, reference", {"accuracy": 0.885, "f1": 0.865, "sure_errors": 0.03}),
    "labels": Column("fine, labels", {"accuracy": 0.86, "f1": 0.80, "sure_errors": 0.03}),
}
FILES = {
    **{name: f"cells/{name}" for name in ("aml", "motor_cortex", "hao_pbmc", "kang")},
    **{name: f"spots/{name}_ref" for name in ("xenium_breast", "merfish_hypothalamus", "cosmx_lung")},
}
LABELLED_SHARE = 0.1
FEWEST_CELLS = 10  # for a type to count in F1


class Task(annotation.Task):
    """An annotation task that is also scored by the mean of its types' F1."""

    def _more_scores(self, truth: np.ndarray, names: np.ndarray) -> dict[str, float]:
        sizes = pd.Series(truth).value_counts()
        types = list(sizes.index[sizes >= FEWEST_CELLS])
        return {"f1": float(f1_score(truth.astype(str), names.astype(str), labels=types, average="macro"))}


def tasks(data: Path | str, seed: int = 0) -> Iterator[Task]:
    """Yield every task. The seed draws the labels, and a type with no example is not scored."""
    for name, file in FILES.items():
        cells = read(data, file)
        types, even = cells.obs["cell_type"], even_half(cells)
        truth, reference = among(types[~even], types[even]), labelled(cells[even], "cell_type")
        yield Task.of("fine, reference", name, cells[~even], truth, seed, reference=reference)
        labels = types.where(np.random.default_rng(seed).permutation(cells.n_obs) < LABELLED_SHARE * cells.n_obs)
        yield Task.of("fine, labels", name, cells, among(types, labels), seed, labels=labels)
