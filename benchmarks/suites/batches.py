"""Batches: embed cells so that a type's batches mix and different types do not."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

from benchmarks.common import Column, blind, read, upper_cased
from benchmarks.scores import N_NEIGHBOURS, neighbours, vote
from benchmarks.suites.annotation import PAIRS

COLUMNS = {"transfer": Column("batches", {"transfer": 0.86}), "mixing": Column("batches", {"mixing": 0.60})}
WITH_BATCHES = ("kang", "aml", "mixology_cells")
STUDIES = (PAIRS["pancreas"], PAIRS["pbmc"])


@dataclass(frozen=True)
class Task:
    """The public fields are all that a method may use."""

    setting: str
    name: str
    query: ad.AnnData
    batch_key: str
    _truth: np.ndarray = field(repr=False)  # a code for each cell's type
    seed: int = 0

    def score(self, embedding: np.ndarray) -> dict[str, float]:
        """Give means over types, on the cells whose type has enough cells in other batches to fill a vote."""
        types, batches = self._truth, self.query.obs[self.batch_key].cat.codes.to_numpy()
        table = pd.crosstab(types, batches).to_numpy()
        of_type = table.sum(axis=1)[types]
        elsewhere = of_type - table[types, batches]
        votes = np.empty_like(types)
        for batch in np.unique(batches):
            own = batches == batch
            votes[own] = vote(types[~own][neighbours(embedding[~own], of=embedding[own])])
        near = neighbours(embedding)
        mixed = np.mean((types[near] == types[:, None]) & (batches[near] != batches[:, None]), axis=1)
        cells = pd.DataFrame({"type": types, "transfer": votes == types, "mixed": mixed, "share": elsewhere / of_type})
        means = cells[elsewhere >= N_NEIGHBOURS].groupby("type").mean()
        mixing = np.minimum(means["mixed"] / means["share"], 1)
        return {"transfer": float(means["transfer"].mean()), "mixing": float(mixing.mean())}


@cache
def _joined(data: Path, names: tuple[str, ...]) -> ad.AnnData:
    parts = {name: upper_cased(read(data, f"cells/{name}")) for name in names}
    cells = ad.concat(parts, label="study", index_unique="-")
    return cells[cells.obs["truth"].notna()].copy()


def _task(name: str, cells: ad.AnnData, type_key: str, batch_key: str, seed: int) -> Task:
    query, types = blind(cells, batch=cells.obs[batch_key]), cells.obs[type_key].factorize(sort=True)[0]
    return Task("batches", name, query, "batch", types, seed)


def tasks(data: Path | str, seed: int = 0) -> Iterator[Task]:
    """Yield a task for each file with batches, and for each pair of studies of one tissue."""
    for name in WITH_BATCHES:
        yield _task(name, read(data, f"cells/{name}"), "cell_type", "batch", seed)
    for pair in STUDIES:
        yield _task(" with ".join(pair), _joined(Path(data), pair), "truth", "study", seed)
