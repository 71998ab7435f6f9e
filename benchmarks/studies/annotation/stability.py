"""Whether the default's accuracy holds when things change that should not matter."""

from dataclasses import replace
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

import cellfactor as cf
from benchmarks.common import LABEL
from benchmarks.studies.annotation.cases import accuracy, dataset, first_draws, fit, score_only, take, truth
from benchmarks.suites import annotation
from benchmarks.suites.annotation import SETTINGS, Task

SEEDS = range(3)
PER_TYPE, LABELS_PER_TYPE = 20, 2
RESIZED = ("baron_mouse", "pbmc3k")
SMALL, SMALL_DRAWS, LARGE = 100, 10, 100_000
THINNING = 0.5  # the chance that a count is kept


def _by_setting(records: list[dict[str, object]], heading: str) -> pd.DataFrame:
    """Average records of a row, a setting and a value."""
    means = pd.DataFrame(records).pivot_table("value", "row", "setting", sort=False)
    return means[[name for name in SETTINGS if name in means]].rename_axis(heading).reset_index()


def _of_each(types: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw up to ``count`` rows of each type."""
    shuffled = pd.Series(types).sample(frac=1, random_state=rng).dropna()
    return shuffled.groupby(shuffled).head(count).index.to_numpy()


def _shuffled_genes(cells: ad.AnnData | None, rng: np.random.Generator) -> ad.AnnData | None:
    return None if cells is None else cells[:, rng.permutation(cells.n_vars)].copy()


def perturbations(data: Path) -> pd.DataFrame:
    records = []
    for task in annotation.tasks(data):
        rng, calls = np.random.default_rng(0), fit(task)["anmf"]
        shuffled = replace(task, query=_shuffled_genes(task.query, rng), reference=_shuffled_genes(task.reference, rng))
        found = [
            ("none", task.score(calls)["accuracy"]),
            ("ten times the iterations", accuracy(task, max_iter=1000, tol=0)),
            ("genes shuffled", accuracy(shuffled)),
        ]
        for rng in map(np.random.default_rng, SEEDS):
            rows = _of_each(truth(task), PER_TYPE, rng)
            if task.labels_key:
                rows = np.concatenate([rows, _of_each(task.query.obs[LABEL].to_numpy(object), LABELS_PER_TYPE, rng)])
            small = take(task, rows)
            if (source := task.reference) is not None:
                kept = _of_each(source.obs[LABEL].to_numpy(object), PER_TYPE, rng)
                small = replace(small, reference=source[kept].copy())
            # Equal numbers give rare types more weight, so the first row is no baseline for a subsample.
            found += [
                (f"{PER_TYPE} cells a type", accuracy(small)),
                ("those cells, in the full fit", small.score(calls.iloc[rows])["accuracy"]),
            ]
        records += [{"row": row, "setting": task.setting, "value": value} for row, value in found]
    return _by_setting(records, "change")


def calibration(data: Path) -> pd.DataFrame:
    records = []
    for task in annotation.tasks(data):
        obs = fit(task)
        records.append(
            {
                "setting": task.setting,
                "accuracy": task.score(obs["anmf"])["accuracy"],
                "confidence": float(obs["anmf_confidence"][pd.notna(truth(task))].mean()),
                "error": cf.metrics.calibration_error(truth(task), obs["anmf"], obs["anmf_confidence"]),
            }
        )
    groups = pd.DataFrame(records).groupby("setting")
    table = groups.mean().assign(**{"error, worst task": groups["error"].max()})
    return table.loc[list(SETTINGS)].reset_index()


def added_evidence(data: Path) -> pd.DataFrame:
    pairs: dict[str, list[tuple[float, float]]] = {"markers to a reference": [], "labels to markers": []}
    for task in annotation.tasks(data):
        if task.setting == "labels + markers":
            pairs["labels to markers"].append((accuracy(replace(task, labels_key=None)), accuracy(task)))
        elif task.setting == "reference + markers":
            task = score_only(task, pd.Series(truth(task)).isin(task.reference.obs[LABEL]).to_numpy())
            pairs["markers to a reference"].append((accuracy(replace(task, markers=None)), accuracy(task)))
    rows = []
    for added, found in pairs.items():
        before, after = np.transpose(found)
        rows.append(
            {
                "added": added,
                "before": before.mean(),
                "after": after.mean(),
                "tasks that lose": f"{(after < before).sum()} of {len(found)}",
                "worst change": f"{(after - before).min():+.3f}",
            }
        )
    return pd.DataFrame(rows)


def _thinned(task: Task, rows: np.ndarray, rng: np.random.Generator) -> Task:
    """Take the rows and thin their counts. Copies of a labelled cell are labelled too, so none is scored."""
    blocks = []
    for part in np.array_split(rows, len(rows) // 5000 + 1):  # the draws are int64, so blocks save memory
        block = task.query.X[part]
        block.data = rng.binomial(block.data.astype(np.int64), THINNING).astype(np.float32)
        block.eliminate_zeros()
        blocks.append(block)
    obs = task.query.obs.iloc[rows].set_axis([f"cell{at}" for at in range(len(rows))])
    query = ad.AnnData(sparse.vstack(blocks, format="csr"), obs=obs, var=task.query.var)
    return replace(task, query=query, _truth=truth(task)[rows])


def size(data: Path) -> pd.DataFrame:
    records = []
    for task in first_draws(data):
        if dataset(task) not in RESIZED:
            continue
        rng, n_cells = np.random.default_rng(0), task.query.n_obs
        small = [rng.choice(n_cells, SMALL, replace=False) for _ in range(SMALL_DRAWS)]
        for rows in (*small, np.arange(n_cells), rng.integers(n_cells, size=LARGE)):
            value = accuracy(_thinned(task, rows, rng))
            records.append({"row": f"{dataset(task)}, {len(rows):,}", "setting": task.setting, "value": value})
    return _by_setting(records, "cells")
