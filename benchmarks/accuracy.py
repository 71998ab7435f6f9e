"""Run one accuracy suite, to store its scores or to compare them with the stored ones."""

from collections.abc import Collection, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import pandas as pd

from benchmarks import ours, report
from benchmarks.common import Method, installed
from benchmarks.peers import annotation as annotation_peers
from benchmarks.peers import batches as batch_peers
from benchmarks.peers import deconvolution as deconvolution_peers
from benchmarks.peers import domains as domain_peers
from benchmarks.peers import embedding as embedding_peers
from benchmarks.peers import programs as program_peers
from benchmarks.suites import (
    annotation,
    batches,
    databases,
    deconvolution,
    domains,
    embedding,
    fine_types,
    mismatch,
    mixtures,
    programs,
    split_counts,
    unexplained,
)

_ANNOTATION = ours.ANNOTATION + annotation_peers.METHODS
_DECONVOLUTION = ours.DECONVOLUTION + deconvolution_peers.METHODS
SUITES: dict[str, tuple[ModuleType, tuple[Method, ...]]] = {
    "annotation": (annotation, _ANNOTATION),
    "fine_types": (fine_types, _ANNOTATION),
    "mismatch": (mismatch, _ANNOTATION),
    "databases": (databases, _ANNOTATION),
    "deconvolution": (deconvolution, _DECONVOLUTION),
    "mixtures": (mixtures, _DECONVOLUTION),
    "unexplained": (unexplained, _DECONVOLUTION),
    "split_counts": (split_counts, ours.SPLIT_COUNTS),
    "domains": (domains, ours.DOMAINS + domain_peers.METHODS),
    "embedding": (embedding, ours.EMBEDDING + embedding_peers.METHODS),
    "batches": (batches, ours.BATCHES + batch_peers.METHODS),
    "programs": (programs, ours.PROGRAMS + program_peers.METHODS),
}


class Choice(NamedTuple):
    """Part of a suite: settings and tasks by any part of their names, and seeds. ``None`` leaves all."""

    settings: list[str] | None = None
    tasks: list[str] | None = None
    seeds: list[int] | None = None


def _holds(name: str, parts: list[str] | None) -> bool:
    return parts is None or any(part in name for part in parts)


def _methods(name: str, chosen: Collection[str]) -> Iterator[Method]:
    suite, methods = SUITES[name]
    for method in methods:
        runs = method.key in chosen and any(method.accepts(column.setting) for column in suite.COLUMNS.values())
        if runs and installed(method.key, method.requires):
            yield method


def _scores(name: str, data: Path, method: Method, choice: Choice) -> Iterator[dict[str, Any]]:
    """Yield a row for each seed and task. Tasks are made afresh, so a method may change what it is given."""
    suite = SUITES[name][0]
    settings = {column.setting for column in suite.COLUMNS.values()}
    settings = {setting for setting in settings if method.accepts(setting) and _holds(setting, choice.settings)}
    for seed in (choice.seeds or method.seeds) if settings else ():
        for task in suite.tasks(data, seed):
            if task.setting in settings and _holds(task.name, choice.tasks):
                keys = dict(zip(report.KEYS, (method.key, seed, task.setting, task.name), strict=True))
                yield keys | task.score(method.run(task))


def run(name: str, data: Path, chosen: Collection[str], results: Path, tables: Path) -> None:
    """Score the chosen methods, saving after each so that an interrupted run keeps those it finished."""
    suite, methods = SUITES[name]
    for method in _methods(name, chosen):
        rows = []
        for row in _scores(name, data, method, Choice()):
            rows.append(row)
            shown = "  ".join(f"{score} {value:.3f}" for score, value in row.items() if score not in report.KEYS)
            print("{method:<18}{seed:<3}{setting:<23}{task:<33}".format_map(row), shown, flush=True)
        stored = report.update(results / f"{name}.csv", pd.DataFrame(rows), ["method"])
        report.record_environment(results, name, method.key, method.requires)
        report.write_accuracy_table(tables / f"{name}.md", stored, methods, suite.COLUMNS)


def compare(name: str, data: Path, chosen: Collection[str], choice: Choice, results: Path, by_task: bool) -> int:
    """Print the chosen methods' scores beside their stored ones, write nothing, and count the tasks that ran."""
    path, count = results / f"{name}.csv", 0
    stored = pd.read_csv(path) if path.exists() else pd.DataFrame(columns=report.KEYS)
    for method in _methods(name, chosen):
        if rows := list(_scores(name, data, method, choice)):
            table = report.comparison(pd.DataFrame(rows), stored, SUITES[name][0].COLUMNS, by_task=by_task)
            print(f"{name}: {method.key}\n{table}\n", flush=True)
            count += len(rows)
    return count
