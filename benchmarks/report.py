"""The csv files, which hold every result, and the Markdown tables made from them."""

import platform
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path

import numba
import numpy as np
import pandas as pd

from benchmarks.common import Column, Method, installed_version

STACK = ("cellfactor", "numpy", "scipy", "numba", "scikit-learn", "scanpy", "anndata")
KEYS = ["method", "seed", "setting", "task"]


def update(path: Path, rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Replace the stored rows that agree with new ones on ``keys``, keep the rest, and return them all."""
    if path.exists():
        stored = pd.read_csv(path)
        stale = pd.MultiIndex.from_frame(stored[keys]).isin(pd.MultiIndex.from_frame(rows[keys]))
        if not stale.all():
            rows = pd.concat([stored[~stale], rows])
    path.parent.mkdir(parents=True, exist_ok=True)
    rows.sort_values(keys, kind="stable").to_csv(path, index=False, float_format="%.6g")
    return pd.read_csv(path)


def _processor() -> str:
    info = Path("/proc/cpuinfo")  # on Linux, platform.processor() gives no model
    lines = info.read_text().splitlines() if info.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(models, platform.processor() or platform.machine())


def record_environment(results: Path, suite: str, name: str, requires: Iterable[str]) -> None:
    """Note the hardware and versions for each method or speed row, since they may be run on different days."""
    row = {
        "suite": suite,
        "name": name,
        "date": date.today().isoformat(),
        "processor": _processor(),
        "threads": numba.config.NUMBA_NUM_THREADS,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "packages": "; ".join(f"{package} {installed_version(package)}" for package in (*requires, *STACK)),
    }
    update(results / "environment.csv", pd.DataFrame([row]), ["suite", "name"])


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [header, ["---"] * len(header), *rows]
    path.write_text("".join(f"| {' | '.join(line)} |\n" for line in lines), encoding="utf-8")


def _means(scores: pd.DataFrame, column: Column) -> pd.Series:
    """Average a column's scores over tasks and seeds. A score that any task lacks stays missing."""
    rows = (scores["setting"] == column.setting) & (column.task is None or scores["task"] == column.task)
    return scores[rows].reindex(columns=list(column.targets)).mean(skipna=False)


def _number(value: float | None, form: str = ".3f") -> str:
    return "–" if pd.isna(value) else format(value, form)


def write_accuracy_table(
    path: Path, scores: pd.DataFrame, methods: Iterable[Method], columns: dict[str, Column]
) -> None:
    """Write each method's means. A setting that it does not run is blank, and a score that it lacks a dash."""

    def cell(key: str, column: Column) -> str:
        means = _means(scores[scores["method"] == key], column)
        return " / ".join(map(_number, means)) if means.notna().any() else ""

    rows = [[method.title, *(cell(method.key, column) for column in columns.values())] for method in methods]
    write_table(path, ["method", *columns], [row for row in rows if any(row[1:])])


def comparison(scores: pd.DataFrame, stored: pd.DataFrame, columns: dict[str, Column], *, by_task: bool) -> str:
    """Lay out new scores beside the targets and the stored scores of the same method, seeds and tasks."""
    stored = scores[KEYS].merge(stored, how="left")
    lines = []
    for column in columns.values():
        tasks = scores.loc[scores["setting"] == column.setting, "task"].unique()
        if column.task or not len(tasks):
            continue
        parts = {"mean": np.full(len(scores), True)} | {task: scores["task"] == task for task in tasks if by_task}
        for part, rows in parts.items():
            now, before = _means(scores[rows], column), _means(stored[rows], column)
            for name, target in column.targets.items():
                numbers = _number(now[name]), _number(before[name]), _number(now[name] - before[name], "+z.3f")
                lines.append([column.setting, part, name, *numbers, _number(target, "g") if part == "mean" else ""])
    table = pd.DataFrame(lines, columns=["setting", "task", "score", "now", "stored", "change", "target"])
    return (table if by_task else table.drop(columns="task")).to_string(index=False)
