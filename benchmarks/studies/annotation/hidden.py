"""Whether a type that no evidence names is called ``"Unknown"``."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import LABEL
from benchmarks.studies.annotation.cases import dataset, first_draws, fit, score_only, truth, with_labels
from benchmarks.suites.annotation import SETTINGS, Task

FEWEST_CELLS = 50
GOAL = 0.8


def _hide(task: Task, name: str) -> Task:
    if task.markers is not None:
        task = replace(task, markers={other: genes for other, genes in task.markers.items() if other != name})
    if task.labels_key:
        labels = task.query.obs[LABEL].to_numpy(object)
        task = with_labels(task, np.where(labels == name, None, labels))
    if task.reference is not None:
        task = replace(task, reference=task.reference[task.reference.obs[LABEL] != name].copy())
    return task


@cache  # both tables come from the same fits
def _trials(data: Path) -> pd.DataFrame:
    rows = []
    for task in first_draws(data):
        before = fit(task)["anmf"]
        sizes = pd.Series(truth(task)).value_counts().sort_index()
        for name in sizes.index[sizes >= FEWEST_CELLS]:
            calls, own = fit(_hide(task, name))["anmf"], truth(task) == name
            rest = score_only(task, ~own)
            rows.append(
                {
                    "setting": task.setting,
                    "dataset": dataset(task),
                    "type": name,
                    "unknown": (calls[own] == "Unknown").mean(),
                    "rest": rest.score(calls)["accuracy"],
                    "before": rest.score(before)["accuracy"],
                }
            )
    return pd.DataFrame(rows)


def hidden_summary(data: Path) -> pd.DataFrame:
    groups = dict(list(_trials(data).groupby("setting")))
    return pd.DataFrame(
        {
            "evidence": setting,
            f"types at least {GOAL:.0%} Unknown": f"{(found['unknown'] >= GOAL).sum()} of {len(found)}",
            "mean share Unknown": found["unknown"].mean(),
            "accuracy on the rest": found["rest"].mean(),
            "the same, nothing hidden": found["before"].mean(),
        }
        for setting, found in ((setting, groups[setting]) for setting in SETTINGS)
    )


def hidden_types(data: Path) -> pd.DataFrame:
    def percent(share: float) -> str:
        if np.isnan(share):  # the reference never had this type
            return "–"
        # Rounded down, so that a near miss does not read as the goal.
        return f"**{int(100 * share)}**" if share >= GOAL else str(int(100 * share))

    rows = []
    for name, found in _trials(data).groupby("dataset", sort=False):
        shares = found.pivot_table("unknown", "type", "setting")
        lists = {setting: ", ".join(map(percent, shares[setting])) for setting in shares}
        rows.append({"dataset": name, "hidden types": ", ".join(shares.index), **lists})
    return pd.DataFrame(rows, columns=["dataset", "hidden types", *SETTINGS])
