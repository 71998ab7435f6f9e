"""Embedding: place cells so that types cluster and neighbours agree, given only the counts."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import anndata as ad
import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from benchmarks.common import Column, blind, read
from benchmarks.scores import neighbours, vote

COLUMNS = {
    "ARI": Column("embedding", {"ari": 0.695}),
    "NMI": Column("embedding", {"nmi": None}),
    "purity": Column("embedding", {"purity": None}),
    "matched accuracy": Column("embedding", {"matched_accuracy": None}),
    "neighbour accuracy": Column("embedding", {"neighbour_accuracy": 0.925}),
}
DATASETS = ("baron_human", "baron_mouse", "darmanis", "zeisel", "pbmc3k", "kang", "endocrinogenesis")


@dataclass(frozen=True)
class Task:
    """The public fields are all that a method may use."""

    setting: str
    name: str
    query: ad.AnnData
    _truth: np.ndarray = field(repr=False)  # a code for each cell's type
    seed: int = 0

    def score(self, embedding: np.ndarray) -> dict[str, float]:
        """Score cells by dimensions, as they are: any rescaling is the method's business."""
        runs = [self._cluster(embedding, seed) for seed in range(3)]
        votes = vote(self._truth[neighbours(embedding)])
        return {
            **{name: float(np.mean([run[name] for run in runs])) for name in runs[0]},
            "neighbour_accuracy": float(np.mean(votes == self._truth)),
        }

    def _cluster(self, embedding: np.ndarray, seed: int) -> dict[str, float]:
        clusters = KMeans(len(np.unique(self._truth)), n_init=10, random_state=seed).fit_predict(embedding)
        table = contingency_matrix(self._truth, clusters)
        return {
            "ari": adjusted_rand_score(self._truth, clusters),
            "nmi": normalized_mutual_info_score(self._truth, clusters),
            "purity": table.max(axis=0).sum() / table.sum(),
            "matched_accuracy": table[linear_sum_assignment(table, maximize=True)].sum() / table.sum(),
        }


def tasks(data: Path | str, seed: int = 0) -> Iterator[Task]:
    """Yield every task, each with its own copy of the counts."""
    for name in DATASETS:
        cells = read(data, f"cells/{name}")
        yield Task("embedding", name, blind(cells), cells.obs["cell_type"].factorize(sort=True)[0], seed)
