"""Programs: find gene programs that were planted in real cells, across their types."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import anndata as ad
import numpy as np
from scipy import sparse

from benchmarks.common import SEEDS, Column, blind, read
from benchmarks.scores import correlations

TARGETS = {"usage": 0.95, "genes": 0.90, "again": 0.90}
COLUMNS = {score: Column("programs", {score: target}) for score, target in TARGETS.items()}
DATASETS = ("pbmc3k", "baron_mouse", "zeisel")
N_FACTORS, N_GENES = 30, 40
RANKS = slice(500, 3000)  # by expression, of the genes that a program draws from
STRENGTHS = (0.01, 0.02, 0.04)  # for each program, the mean share that it adds to a cell's counts
ACTIVE_SHARE, LEVELS = 0.15, (0.3, 1.7)
GENE_SPREAD = 0.5  # the standard deviation of the logs of its genes' weights
SAME_FACTOR = 0.8  # the correlation above which two seeds found the same factor


class Programs(NamedTuple):
    """Cells by factors and all genes by factors, and the usages under the other seed if the method was run twice."""

    usages: np.ndarray
    loadings: np.ndarray
    other_usages: np.ndarray | None = None


@dataclass(frozen=True)
class Task:
    """The public fields are all that a method may use."""

    setting: str
    name: str
    query: ad.AnnData
    n_components: int
    seed: int
    other_seed: int
    _levels: np.ndarray = field(repr=False)  # cells by programs
    _genes: np.ndarray = field(repr=False)  # programs by their genes' columns

    def score(self, found: Programs) -> dict[str, float]:
        """Judge each program by the factor whose share of the cells' usages follows its level best."""
        shares, profiles = _shares(found.usages), _shares(found.loadings.T)
        r = correlations(self._levels, shares)
        raised = np.sqrt(profiles[r.argmax(axis=1)]) - np.sqrt(shares.mean(axis=0) @ profiles)
        top = np.argsort(-raised, axis=1)[:, :N_GENES]
        hits = [np.isin(own, best).mean() for own, best in zip(self._genes, top, strict=True)]
        scores = {"usage": float(r.max(axis=1).mean()), "genes": float(np.mean(hits))}
        if found.other_usages is not None:
            best = correlations(shares, _shares(found.other_usages)).max(axis=1)
            scores["again"] = float(np.mean(best > SAME_FACTOR))
        return scores


def _shares(values: np.ndarray) -> np.ndarray:
    return values / np.maximum(values.sum(axis=1, keepdims=True), 1e-12)


def tasks(data: Path | str, seed: int = 0) -> Iterator[Task]:
    """Yield a task for each dataset. The seed plants the programs."""
    for name in DATASETS:
        cells, rng = blind(read(data, f"cells/{name}")), np.random.default_rng(seed)
        candidates = np.argsort(-np.asarray(cells.X.sum(axis=0)).ravel(), kind="stable")[RANKS]
        genes = rng.choice(candidates, (len(STRENGTHS), N_GENES), replace=False)
        shape = (cells.n_obs, len(STRENGTHS))
        levels = (rng.random(shape) < ACTIVE_SHARE) * rng.uniform(*LEVELS, shape) * STRENGTHS
        weights = _shares(rng.lognormal(0, GENE_SPREAD, genes.shape))
        added = sparse.lil_matrix(cells.shape, dtype=cells.X.dtype)
        totals = levels * np.asarray(cells.X.sum(axis=1))
        added[:, genes.ravel()] = rng.poisson(np.repeat(totals, N_GENES, axis=1) * weights.ravel())
        cells.X = cells.X + added.tocsr()
        yield Task("programs", name, cells, N_FACTORS, seed, seed + len(SEEDS), levels, genes)
