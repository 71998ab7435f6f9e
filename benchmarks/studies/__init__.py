"""Studies: experiments on cellfactor alone, each a function that takes the data folder and returns a table."""

import warnings
from collections.abc import Callable, Collection
from importlib import import_module
from pathlib import Path

import pandas as pd

from benchmarks import report

# Modules of this package. Each lists its functions in ``STUDIES``.
GROUPS = [
    "annotation",
    "deconvolution",
    "embedding",
]


def find() -> dict[str, tuple[str, Callable[[Path], pd.DataFrame]]]:
    """Give each study's group and function, under the name of its table."""
    return {
        f"{group}_{study.__name__}": (group, study)
        for group in GROUPS
        for study in import_module(f"{__name__}.{group}").STUDIES
    }


def run(data: Path, chosen: Collection[str], tables: Path) -> None:
    """Write the tables of the chosen studies and groups. Floats get three decimals, and missing values a blank."""
    for name, (group, study) in find().items():
        if name not in chosen and group not in chosen:
            continue
        with warnings.catch_warnings():
            # Most lists name a few genes that the data lacks, and hundreds of such notices would bury the tables.
            warnings.filterwarnings("ignore", r"\d+ markers? ", UserWarning)
            table = study(data)
        path = tables / f"{name}.md"
        rows = ([_text(value) for value in row] for row in table.itertuples(index=False))
        report.write_table(path, list(table.columns), rows)
        print(f"{name}\n{path.read_text(encoding='utf-8')}", flush=True)


def _text(value: object) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.3f}" if isinstance(value, float) else str(value)
