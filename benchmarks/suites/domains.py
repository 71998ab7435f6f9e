"""Domains: divide a slide into as many regions as its study did."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import anndata as ad
import pandas as pd
from numpy.typing import ArrayLike

from benchmarks.common import Column, blind, read
from benchmarks.scores import region_ari

SLIDES = ("dlpfc_151510", "dlpfc_151673", "starmap_layers", "pdac_a", "mob")
COLUMNS = {
    **{f"`{name}`": Column("domains", {"ari": None}, name) for name in SLIDES},
    "mean": Column("domains", {"ari": 0.60}),
}


@dataclass(frozen=True)
class Task:
    """The public fields are all that a method may use."""

    setting: str
    name: str
    query: ad.AnnData
    n_domains: int
    single_cells: bool
    _truth: pd.Series = field(repr=False)
    seed: int = 0

    def score(self, domains: ArrayLike) -> dict[str, float]:
        """Score one label for each spot."""
        return {"ari": region_ari(self._truth, domains)}


def tasks(data: Path | str, seed: int = 0) -> Iterator[Task]:
    """Yield every task, each with its own copy of the counts."""
    for name in SLIDES:
        spots = read(data, f"tissue/{name}")
        regions, single_cells = spots.obs["region"], name == "starmap_layers"
        yield Task("domains", name, blind(spots, prefix="spot"), regions.nunique(), single_cells, regions, seed)
