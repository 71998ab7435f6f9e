"""The default annotation's calibration, the size of the sample, and how much each constant matters."""

import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

import cellfactor as cf
from benchmarks import report
from benchmarks.suites import annotation, databases, fine_types, mismatch
from benchmarks.suites.annotation import SETTINGS, Task

RESIZED = ("baron_mouse", "pbmc3k")
SMALL, SMALL_DRAWS, LARGE = 100, 10, 100_000
THINNING = 0.5  # the chance that a count is kept
PACKAGE = "cellfactor.methods.annotation._"
# Without the constants that only serve hierarchies, numbering and the tables of evidence.
MODULES = ("cells", "populations", "markers", "profiles", "atlas", "naming", "discriminant", "mixture")
TASKS_A_SETTING = 3


def fit(task: Task) -> pd.DataFrame:
    """Annotate and return ``obs``, leaving the task as it was."""
    # The counts are shared, not copied: some queries hold 100,000 cells.
    query = ad.AnnData(task.query.X, obs=task.query.obs.copy(), var=task.query.var.copy(), uns=dict(task.query.uns))
    cf.tl.annotate_anmf(
        query,
        task.markers,
        labels_key=task.labels_key,
        reference=task.reference,
        reference_labels_key=task.reference_labels_key,
    )
    return query.obs


def accuracy(task: Task) -> float:
    return task.score(fit(task)["anmf"])["accuracy"]


def calibration(data: Path) -> pd.DataFrame:
    records = []
    for task in annotation.tasks(data):
        obs = fit(task)
        records.append(
            {
                "setting": task.setting,
                "accuracy": task.score(obs["anmf"])["accuracy"],
                "confidence": float(obs["anmf_confidence"][pd.notna(task._truth)].mean()),
                "error": cf.metrics.calibration_error(task._truth, obs["anmf"], obs["anmf_confidence"]),
            }
        )
    groups = pd.DataFrame(records).groupby("setting")
    table = groups.mean().assign(**{"error, worst task": groups["error"].max()})
    return table.loc[list(SETTINGS)].reset_index()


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
    return replace(task, query=query, _truth=task._truth[rows])


def size(data: Path) -> pd.DataFrame:
    records = []
    for task in annotation.tasks(data):
        name = task.name.split(" to ")[-1].split()[0]
        if name not in RESIZED or task.name.endswith(annotation.DRAWS[1:]):
            continue
        rng, n_cells = np.random.default_rng(0), task.query.n_obs
        small = [rng.choice(n_cells, SMALL, replace=False) for _ in range(SMALL_DRAWS)]
        for rows in (*small, np.arange(n_cells), rng.integers(n_cells, size=LARGE)):
            value = accuracy(_thinned(task, rows, rng))
            records.append({"row": f"{name}, {len(rows):,}", "setting": task.setting, "value": value})
    means = pd.DataFrame(records).pivot_table("value", "row", "setting", sort=False)
    return means[[name for name in SETTINGS if name in means]].rename_axis("cells").reset_index()


def _tasks(data: Path) -> Iterator[Task]:
    """Yield evenly spaced tasks of each setting, since every task is fitted some seventy times."""
    tasks = [task for suite in (annotation, fine_types, databases, mismatch) for task in suite.tasks(data)]
    kept = [task for task in tasks if "+" not in task.setting and not task.setting.startswith(("labels", "droplets"))]
    for _, same in groupby(sorted(kept, key=lambda task: task.setting), lambda task: task.setting):
        yield from (listed := list(same))[:: -(-len(listed) // TASKS_A_SETTING)]


def _scores(tasks: list[Task]) -> pd.Series:
    kinds = {"markers": "main", "reference": "main", "databases": "main", "sorted": "main"}
    cases = [task.setting.split(",")[0] for task in tasks]
    return pd.Series(map(accuracy, tasks)).groupby([kinds.get(case, case) for case in cases]).mean()


def constants(data: Path) -> pd.DataFrame:
    tasks = list(_tasks(data))
    base, rows = _scores(tasks), []
    modules = [module for name, module in sys.modules.items() if name.startswith(PACKAGE)]
    for short in MODULES:
        home = sys.modules[PACKAGE + short]
        for name, value in vars(home).copy().items():
            if not (isinstance(value, float) and f"\n{name} = " in _text(home)):
                continue
            changes = []
            for factor in (0.5, 2):
                with ExitStack() as stack:
                    for module in modules:
                        if vars(module).get(name) is value and (module is home or f"\n{name} = " not in _text(module)):
                            stack.enter_context(patch.object(module, name, value * factor))
                    changes.append(100 * (_scores(tasks) - base))
            cells = {
                case: " / ".join(f"{round(change[case]):+d}".replace("+0", "0") for change in changes)
                for case in base.index
            }
            rows.append({"constant": f"`{short}.{name}`", "value": f"{value:g}", **cells})
    return pd.DataFrame(rows, columns=["constant", "value", "main", "fine", "foreign", "hidden"])


def _text(module: ModuleType) -> str:
    return Path(module.__file__).read_text(encoding="utf-8")


STUDIES = {f"annotation_{study.__name__}": study for study in (calibration, size, constants)}


def run(data: Path, chosen: Collection[str], tables: Path) -> None:
    """Write the tables of the chosen studies."""
    for name in chosen:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # most lists name a few absent genes
            table = STUDIES[name](data).map(lambda value: f"{value:.3f}" if isinstance(value, float) else value)
        report.write_table(tables / f"{name}.md", list(table.columns), table.to_numpy().tolist())
