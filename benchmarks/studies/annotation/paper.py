"""The experiments of the scANMF paper."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

import cellfactor as cf
from benchmarks.studies.annotation.cases import accuracy, draw_labels, fit, take, truth, with_labels
from benchmarks.suites import annotation
from benchmarks.suites.annotation import Task

SEEDS = range(5)
DATASETS = ("baron_mouse", "darmanis")
MOST_CELLS = 600
LABELLED = 0.1
VARIANTS = ("markers", "labels", "markers + labels", "markers + graph", "labels + graph", "markers + labels + graph")
SWEEP = {
    "α": ("marker_weight", (1e2, 1e3, 1e4, 1e5)),
    "β": ("label_weight", (1e2, 1e3, 1e4, 1e5)),
    "γ": ("graph_weight", (0.1, 1, 10, 100)),
}
PUBLISHED = {
    "baron_human to baron_mouse": 0.938,
    "baron_mouse to baron_human": 0.959,
    "zeisel to darmanis": 0.919,
    "darmanis to zeisel": 0.938,
}


def _runs(data: Path) -> dict[str, list[Task]]:
    """Draw each dataset's cells and labels once for each seed, so that all variants meet the same draws."""
    runs: dict[str, list[Task]] = {name: [] for name in DATASETS}
    for task in annotation.tasks(data):
        if task.setting == "markers" and task.name in runs:
            for rng in map(np.random.default_rng, SEEDS):
                part = take(task, rng.permutation(task.query.n_obs)[:MOST_CELLS])
                runs[task.name].append(with_labels(part, draw_labels(part, LABELLED, rng)))
    return runs


def _both_scores(runs: list[Task], **options: Any) -> str:
    scores = pd.DataFrame(
        cf.metrics.annotation_scores(truth(task), fit(task, rng=seed, **options)["anmf"])
        for seed, task in zip(SEEDS, runs, strict=True)
    )
    return f"{scores['accuracy'].mean():.3f} / {scores['weighted_f1'].mean():.3f}"


def ablations(data: Path) -> pd.DataFrame:
    runs, rows = _runs(data), []
    for variant in VARIANTS:
        row = {"evidence": variant}
        removed = {key: None for part, key in (("markers", "markers"), ("labels", "labels_key")) if part not in variant}
        graph = "graph" in variant
        for name, tasks in runs.items():
            tasks = [replace(task, **removed) for task in tasks]
            row[f"{name}, paper"] = _both_scores(tasks, flavor="paper", graph_weight=None if graph else 0)
            # The default cannot be run without its graph.
            row[f"{name}, default"] = _both_scores(tasks) if graph else ""
        rows.append(row)
    return pd.DataFrame(rows)


def weights(data: Path) -> pd.DataFrame:
    runs = _runs(data)
    return pd.DataFrame(
        {"weight": f"{symbol} = {value:,g}"}
        | {name: _both_scores(tasks, flavor="paper", **{key: value}) for name, tasks in runs.items()}
        for symbol, (key, values) in SWEEP.items()
        for value in values
    )


def _wrong_labels(task: Task, share: float, rng: np.random.Generator) -> Task:
    labels = draw_labels(task, LABELLED, rng)
    given = np.flatnonzero(pd.notna(labels))
    for cell in rng.choice(given, round(share * len(given)), replace=False):
        labels[cell] = str(rng.choice([name for name in task.markers if name != labels[cell]]))
    return with_labels(task, labels)


def _wrong_markers(task: Task, share: float, pool: list[str], rng: np.random.Generator) -> Task:
    markers = {}
    for name, genes in task.markers.items():
        count = round(share * len(genes))
        wrong = rng.choice([gene for gene in pool if gene not in genes], count, replace=False)
        markers[name] = [*rng.permutation(genes)[count:].tolist(), *wrong.tolist()]
    return replace(task, markers=markers)


def _spoiled(cells: ad.AnnData, rng: np.random.Generator) -> Iterator[tuple[str, Task, str]]:
    """Yield each condition's title and task, and the field of the evidence that it leaves intact."""
    markers, types = cells.uns["marker_genes"], cells.obs["cell_type"].to_numpy(object)
    query = ad.AnnData(cells.X, var=cells.var, uns={"log1p": cells.uns["log1p"]})
    clean = Task("markers", "simulated", query, markers, None, None, None, types)
    for share in (0.1, 0.2, 0.3):
        yield f"{share:.0%} of cells labelled", with_labels(clean, draw_labels(clean, share, rng)), "markers"
    for share in (0.2, 0.4, 0.6):
        yield f"{share:.0%} of labels wrong", _wrong_labels(clean, share, rng), "markers"
    marking = [gene for genes in markers.values() for gene in genes]
    pools = {"from the background": list(cells.var_names.difference(marking)), "from other types": marking}
    labelled = with_labels(clean, draw_labels(clean, LABELLED, rng))
    for (origin, pool), share in product(pools.items(), (0.2, 0.4, 0.6)):
        yield f"{share:.0%} of markers {origin}", _wrong_markers(labelled, share, pool, rng), "labels_key"


def simulated(data: Path) -> pd.DataFrame:
    scores: dict[str, dict[str, list[float]]] = {}
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        for title, task, intact in _spoiled(cf.datasets.simulate_cells(rng=rng), rng):
            # Intact evidence can carry a fit by itself, which would hide what the spoiled evidence does.
            cases = {"": task, ", alone": replace(task, **{intact: None})}
            for (suffix, case), flavor in product(cases.items(), ("default", "paper")):
                found = scores.setdefault(title, {}).setdefault(flavor + suffix, [])
                found.append(accuracy(case, flavor=flavor, rng=seed))
    return pd.DataFrame(
        {"condition": title} | {column: f"{np.mean(found):.3f} ({min(found):.3f})" for column, found in row.items()}
        for title, row in scores.items()
    )


def cross_species(data: Path) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "direction": task.name,
            "default": accuracy(task),
            '`flavor="paper"`': accuracy(task, flavor="paper"),
            "published": PUBLISHED[task.name],
        }
        for task in annotation.tasks(data)
        if task.setting == "reference + markers" and task.name in PUBLISHED
    )
