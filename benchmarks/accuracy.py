"""Run one accuracy suite."""

from collections.abc import Collection
from copy import deepcopy
from pathlib import Path

import pandas as pd

from benchmarks import annotation, deconvolution, embedding, ours, report
from benchmarks.common import installed
from benchmarks.peers import annotation as annotation_peers
from benchmarks.peers import deconvolution as deconvolution_peers
from benchmarks.peers import embedding as embedding_peers

SUITES = {
    "annotation": (annotation, ours.ANNOTATION + annotation_peers.METHODS),
    "deconvolution": (deconvolution, ours.DECONVOLUTION + deconvolution_peers.METHODS),
    "embedding": (embedding, ours.EMBEDDING + embedding_peers.METHODS),
}


def run(name: str, data: Path, chosen: Collection[str], results: Path, tables: Path) -> None:
    """Score the chosen methods, saving after each so that an interrupted run keeps those it finished."""
    suite, methods = SUITES[name]
    for method in methods:
        if method.key not in chosen or not installed(method.key, method.requires):
            continue
        rows = []
        for task in suite.tasks(data):
            if method.accepts(task.setting):
                scores = task.score(method.run(deepcopy(task)))
                rows.append({"method": method.key, "setting": task.setting, "task": task.name, **scores})
                shown = "  ".join(f"{score} {value:.3f}" for score, value in scores.items())
                print(f"{method.key:<18}{task.setting:<21}{task.name:<29}{shown}", flush=True)
        stored = report.update(results / f"{name}.csv", pd.DataFrame(rows), ["method"])
        report.record_environment(results, name, method.key, method.requires)
        report.write_accuracy_table(tables / f"{name}.md", stored, methods, suite.COLUMNS)
