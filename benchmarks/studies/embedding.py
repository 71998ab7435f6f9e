"""Studies of ``gpnmf``. docs/embedding_studies.md gives their methods."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from scipy import sparse
from scipy.stats import mode, spearmanr

import cellfactor as cf
from benchmarks.common import blind, installed, log_normalised, principal_components
from benchmarks.scores import neighbours
from benchmarks.suites.embedding import DATASETS, Task

SEEDS = (0, 1, 2)
PCA = "PCA"
# The four hormone-producing types are branches, with no order among them.
STAGES = {
    "Ductal": 0,
    "Ngn3 low EP": 1,
    "Ngn3 high EP": 2,
    "Pre-endocrine": 3,
    **dict.fromkeys(("Alpha", "Beta", "Delta", "Epsilon"), 4),
}


@cache
def _cells(data: Path, name: str) -> ad.AnnData:
    return ad.read_h5ad(data / "cells" / f"{name}.h5ad")


def _task(data: Path, name: str) -> Task:
    cells = _cells(data, name)
    return Task("embedding", name, blind(cells), cells.obs["cell_type"].factorize(sort=True)[0])


def _fit(cells: ad.AnnData, **options: Any) -> np.ndarray:
    cf.tl.gpnmf(cells, **options)
    return np.asarray(cells.obsm["X_gpnmf"])


@cache
def _embeddings(data: Path, name: str) -> dict[str, np.ndarray]:
    """Fit once for all studies: PCA, then the default with each seed."""
    cells = blind(_cells(data, name))
    fits = {f"`gpnmf`, seed {seed}": _fit(cells, rng=seed) for seed in SEEDS}
    return {PCA: principal_components(log_normalised(cells)), **fits}


def _integrations(data: Path) -> Iterator[tuple[str, list[np.ndarray]]]:
    kang = _cells(data, "kang")
    cells = blind(kang, batch=kang.obs["batch"])
    components, *plain = _embeddings(data, "kang").values()
    yield PCA, [components]
    if installed("harmony", ("harmonypy",)):
        from harmonypy import run_harmony

        start = principal_components(log_normalised(cells), batch_key="batch")
        runs = (run_harmony(start, cells.obs, "batch", random_state=seed, verbose=False) for seed in SEEDS)
        yield "Harmony", [np.asarray(run.Z_corr) for run in runs]
    yield "`gpnmf`", plain
    yield "`gpnmf` with `batch_key`", [_fit(cells, batch_key="batch", rng=seed) for seed in SEEDS]


def batches(data: Path) -> pd.DataFrame:
    task, obs = _task(data, "kang"), _cells(data, "kang").obs
    batch = obs["batch"].factorize()[0]
    # Types differ in their mix of batches, so each cell is held to its own type's.
    of_type = obs.groupby("cell_type", observed=True)["batch"].transform("size").to_numpy()
    alike = obs.groupby(["cell_type", "batch"], observed=True)["batch"].transform("size").to_numpy()
    expected = np.mean((of_type - alike) / (of_type - 1))
    headings = {"mixing": "mixing", "ari": "ARI", "nmi": "NMI", "neighbour_accuracy": "neighbour accuracy"}
    rows = []
    for method, runs in _integrations(data):
        scores = pd.DataFrame(
            {"mixing": np.mean(batch[neighbours(run)] != batch[:, None]) / expected, **task.score(run)} for run in runs
        )
        rows.append({"method": method, **scores[list(headings)].mean().rename(headings)})
    return pd.DataFrame(rows)


def _ordering(embedding: np.ndarray, stage: np.ndarray, n_neighbors: int) -> str:
    cells = ad.AnnData(embedding)
    sc.pp.neighbors(cells, n_neighbors, use_rep="X", transformer="sklearn")
    sc.tl.diffmap(cells)
    found = []
    for root in np.random.default_rng(0).choice(np.flatnonzero(stage == 0), 20, replace=False):
        cells.uns["iroot"] = root
        sc.tl.dpt(cells)
        found.append(spearmanr(cells.obs["dpt_pseudotime"], stage).statistic)
    return f"{np.mean(found):.3f} ({cells.uns['diffmap_evals'][1]:.5f})"


def pseudotime(data: Path) -> pd.DataFrame:
    cells = _cells(data, "endocrinogenesis")
    stage = cells.obs["cell_type"].astype(object).map(STAGES).to_numpy(int)
    embeddings = dict(_embeddings(data, "endocrinogenesis"))
    for weight in (0, 1):
        embeddings[f"`gpnmf`, `graph_weight={weight}`"] = _fit(blind(cells), graph_weight=weight)
    return pd.DataFrame(
        {"method": method, **{f"{count} neighbours": _ordering(embedding, stage, count) for count in (15, 30, 50)}}
        for method, embedding in embeddings.items()
    )


def _path(width: float, depth: int) -> tuple[ad.AnnData, np.ndarray]:
    rng, n_genes = np.random.default_rng(0), 2000
    time, heights = np.sort(rng.random(3000)), (np.arange(n_genes) < 600) * rng.uniform(1, 3, n_genes)
    bumps = np.exp(-(((time[:, None] - rng.uniform(-0.1, 1.1, n_genes)) / width) ** 2) / 2)
    rates = rng.lognormal(0, 1.2, n_genes) * np.exp(heights * bumps)
    rates *= depth * rng.lognormal(0, 0.3, (len(time), 1)) / rates.sum(axis=1, keepdims=True)
    counts = rng.poisson(rates * rng.gamma(5, 0.2, rates.shape))
    return ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32)), np.maximum(time - 0.01, 0)


def long_paths(data: Path) -> pd.DataFrame:
    rows = []
    for width, depth in ((0.3, 1000), (0.1, 1000), (0.1, 5000), (0.05, 1000), (0.05, 5000), (0.03, 5000)):
        cells, time = _path(width, depth)
        ours, components = _fit(cells), principal_components(log_normalised(cells))
        rows.append((f"{width:g}", depth, _ordering(components, time, 15), _ordering(ours, time, 15)))
    return pd.DataFrame(rows, columns=["width", "counts a cell", PCA, "`gpnmf`"])


def rare_types(data: Path) -> pd.DataFrame:
    rows = []
    for name in DATASETS:
        truth = _cells(data, name).obs["cell_type"].factorize(sort=True)[0]
        sizes = np.bincount(truth)
        is_rare = sizes < 0.01 * len(truth)
        if not is_rare.any():
            continue
        rare = is_rare[truth]
        right = {
            method: int(np.sum(mode(truth[neighbours(embedding)[rare]], axis=1).mode == truth[rare]))
            for method, embedding in _embeddings(data, name).items()
        }
        rows.append({"data": f"`{name}`", "rare types": is_rare.sum(), "their cells": rare.sum(), **right})
    table = pd.DataFrame(rows)
    table.loc[len(table)] = ["all", *table.iloc[:, 1:].sum()]
    return table


def seeds(data: Path) -> pd.DataFrame:
    rows = {}
    for name in DATASETS:
        task = _task(data, name)
        rows[f"`{name}`"] = {method: task.score(found)["ari"] for method, found in _embeddings(data, name).items()}
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    table["range over seeds"] = np.ptp(table.drop(columns=PCA).to_numpy(), axis=1)
    return table.reset_index(names="data")


STUDIES = (batches, pseudotime, long_paths, rare_types, seeds)
