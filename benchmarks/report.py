"""The csv files, which hold every result, and the Markdown tables made from them."""

import platform
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path

import numba
import pandas as pd

from benchmarks.common import Method, installed_version

STACK = ("cellfactor", "numpy", "scipy", "numba", "scikit-learn", "scanpy", "anndata")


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


def write_accuracy_table(
    path: Path, scores: pd.DataFrame, methods: Iterable[Method], columns: dict[str, tuple[str, tuple[str, ...]]]
) -> None:
    """Write each method's means over tasks. ``columns`` maps a heading to a setting and its scores."""

    def cell(key: str, setting: str, names: tuple[str, ...]) -> str:
        found = scores[(scores["method"] == key) & (scores["setting"] == setting)]
        return " / ".join(f"{found[name].mean(skipna=False):.3f}" for name in names) if len(found) else ""

    rows = [[method.title, *(cell(method.key, *column) for column in columns.values())] for method in methods]
    write_table(path, ["method", *columns], [row for row in rows if any(row[1:])])
