"""Annotation where evidence and sample do not fit each other, once from markers and once from a reference."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.common import UNKNOWN, Column, Markers, labelled, read, read_markers
from benchmarks.suites.annotation import PAIRS, Task, among

TARGETS = {"foreign": (0.95, 0.02), "hidden": (0.65, 0.20), "sorted": (0.90, 0.03), "droplets": (0.92, 0.03)}
COLUMNS = {
    f"{case}, {kind}": Column(f"{case}, {kind}", {"accuracy": right, "sure_errors": errors})
    for case, (right, errors) in TARGETS.items()
    for kind in ("markers", "reference")
}
# A sample, and the file whose cells are its reference.
PARTNERS = {
    "pbmc3k": "kang",
    "kang": "pbmc3k",
    "baron_human": "baron_mouse",
    "baron_mouse": "baron_human",
    "zeisel": "darmanis",
}
FOREIGN = {
    "pbmc3k": ("zeisel", "darmanis", "baron_human"),
    "baron_human": ("darmanis", "kang"),
    "darmanis": ("pbmc3k",),
}
UBIQUITOUS = ("immune", "mast", "micro", "endo", "endothelial", "stellate")  # not foreign to any tissue
FEWEST_CELLS = 50  # for a type to be hidden or sorted
WITH_DROPLETS = ("pbmc3k", "baron_mouse")
N_DROPLETS, DROPLET_COUNTS = 20_000, 30


@dataclass(frozen=True)
class _Evidence:
    """A file's cells as a reference, and its tissue's markers."""

    markers: Markers
    source: ad.AnnData
    seed: int

    def tasks(
        self, case: str, name: str, cells: ad.AnnData, truth: pd.Series, hidden: str | None = None
    ) -> Iterator[Task]:
        """Yield the case with each kind of evidence, and with one type taken out of it if asked."""
        markers = {kind: genes for kind, genes in self.markers.items() if kind != hidden}
        yield Task.of(f"{case}, markers", name, cells, truth, self.seed, markers=markers)
        reference = labelled(self.source, "truth", without=hidden)
        yield Task.of(f"{case}, reference", name, cells, truth, self.seed, reference=reference)


def _evidence(data: Path | str, name: str, seed: int) -> _Evidence:
    tissue = next(tissue for tissue, pair in PAIRS.items() if name in pair)
    return _Evidence(read_markers(Path(data) / "markers" / f"{tissue}.json"), read(data, f"cells/{name}"), seed)


def _unknown(scored: pd.Series) -> pd.Series:
    return pd.Series(np.where(scored, UNKNOWN, None))


def _with_droplets(cells: ad.AnnData, seed: int) -> ad.AnnData:
    """Add droplets that hold only a few counts from the mean profile, and have no type."""
    totals = np.asarray(cells.X.sum(axis=0), np.float64).ravel()
    rows = np.repeat(np.arange(N_DROPLETS), DROPLET_COUNTS)
    genes = np.random.default_rng(seed).choice(cells.n_vars, len(rows), p=totals / totals.sum())
    droplets = sparse.csr_matrix((np.ones(len(rows), cells.X.dtype), (rows, genes)), (N_DROPLETS, cells.n_vars))
    joined = ad.AnnData(sparse.vstack([cells.X, droplets], format="csr"), var=cells.var[[]])
    joined.obs["truth"] = [*cells.obs["truth"], *[None] * N_DROPLETS]
    return joined


def tasks(data: Path | str, seed: int = 0) -> Iterator[Task]:
    """Yield every task. The seed draws the droplets."""
    for source, names in FOREIGN.items():
        evidence = _evidence(data, source, seed)
        for name in names:
            cells = read(data, f"cells/{name}")
            truth = _unknown(cells.obs["truth"].notna() & ~cells.obs["truth"].isin(UBIQUITOUS))
            yield from evidence.tasks("foreign", f"{source} to {name}", cells, truth)
    for name, partner in PARTNERS.items():
        cells, evidence = read(data, f"cells/{name}"), _evidence(data, partner, seed)
        truth = cells.obs["truth"]
        types = set(truth) & set(evidence.markers) & set(evidence.source.obs["truth"])
        sizes = among(truth, types).value_counts(sort=False)
        for kind in sizes.index[sizes >= FEWEST_CELLS]:
            own = truth == kind
            yield from evidence.tasks("hidden", f"{name} {kind}", cells, _unknown(own), hidden=kind)
            yield from evidence.tasks("sorted", f"{name} {kind}", cells[own], truth[own])
        if name in WITH_DROPLETS:
            cells = _with_droplets(cells, seed)
            yield from evidence.tasks("droplets", name, cells, among(cells.obs["truth"], types))
