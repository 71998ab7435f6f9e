"""Peers for batches, both from 50 principal components."""

import anndata as ad
import numba
import numpy as np

from benchmarks.common import Method, log_normalised, principal_components
from benchmarks.peers.embedding import pca
from benchmarks.suites.batches import Task


def harmonised(logged: ad.AnnData, batch_key: str, seed: int) -> np.ndarray:
    from harmonypy import run_harmony

    components, threads = principal_components(logged, batch_key=batch_key), numba.config.NUMBA_NUM_THREADS
    found = run_harmony(components, logged.obs, batch_key, random_state=seed, verbose=False, ncores=threads)
    return np.asarray(found.Z_corr)


def harmony(task: Task) -> np.ndarray:
    return harmonised(log_normalised(task.query), task.batch_key, task.seed)


METHODS = (
    Method("pca", "50 PCs, uncorrected", pca),
    Method("harmony", "Harmony", harmony, requires=("harmonypy",)),
)
