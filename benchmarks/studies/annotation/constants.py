"""How much each constant of the default matters."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import pandas as pd

from benchmarks.studies.annotation.cases import accuracy
from benchmarks.suites import annotation, databases, fine_types, mismatch
from benchmarks.suites.annotation import Task

PACKAGE = "cellfactor.methods.annotation._"
# Without the constants that only serve hierarchies, numbering and the tables of evidence.
MODULES = ("cells", "populations", "markers", "profiles", "atlas", "naming", "discriminant", "mixture")
TASKS_A_SETTING = 3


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
