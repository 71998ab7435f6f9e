"""Changing and fitting the benchmark's tasks. Unlike a method, a study may look at the truth."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

import cellfactor as cf
from benchmarks.common import LABEL, blind
from benchmarks.suites import annotation
from benchmarks.suites.annotation import Task


def truth(task: Task) -> np.ndarray:
    """Give each cell's type, missing where it is not scored."""
    return task._truth


def dataset(task: Task) -> str:
    """Name the file of the query."""
    return task.name.split(" to ")[-1].split()[0]


def first_draws(data: Path) -> Iterator[Task]:
    """Yield one task for each dataset and setting."""
    return (task for task in annotation.tasks(data) if not task.name.endswith(annotation.DRAWS[1:]))


def fit(task: Task, **options: Any) -> pd.DataFrame:
    """Annotate and return ``obs``, leaving the task as it was."""
    # The counts are shared, not copied: some queries hold 100,000 cells.
    query = ad.AnnData(task.query.X, obs=task.query.obs.copy(), var=task.query.var.copy(), uns=dict(task.query.uns))
    cf.tl.annotate_anmf(
        query,
        task.markers,
        labels_key=task.labels_key,
        reference=task.reference,
        reference_labels_key=task.reference_labels_key,
        **options,
    )
    return query.obs


def accuracy(task: Task, **options: Any) -> float:
    return task.score(fit(task, **options)["anmf"])["accuracy"]


def take(task: Task, rows: np.ndarray) -> Task:
    """Keep these cells of the query."""
    cells = task.query[rows]
    return replace(task, query=blind(cells, **dict(cells.obs.items())), _truth=truth(task)[rows])


def score_only(task: Task, kept: np.ndarray) -> Task:
    """Fit the same cells, but score only those of the mask."""
    return replace(task, _truth=np.where(kept, truth(task), None))


def with_labels(task: Task, labels: np.ndarray) -> Task:
    """Give the task these labels, and stop scoring the cells that have one."""
    query = task.query.copy()
    query.obs[LABEL] = pd.Categorical(labels)
    return replace(score_only(task, pd.isna(labels)), query=query, labels_key=LABEL)


def draw_labels(task: Task, share: float, rng: np.random.Generator) -> np.ndarray:
    """Label a random share of the scored cells."""
    known = np.flatnonzero(pd.notna(truth(task)))
    drawn = rng.choice(known, round(share * len(known)), replace=False)
    return np.where(np.isin(np.arange(task.query.n_obs), drawn), truth(task), None)
