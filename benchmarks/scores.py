"""Measures that several suites use."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import mode
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

N_NEIGHBOURS = 15


def correlations(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """Correlate each column of ``a`` with each of ``b``. A constant column scores zero rather than dropping out."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    return a.T @ b / np.maximum(np.outer(np.linalg.norm(a, axis=0), np.linalg.norm(b, axis=0)), 1e-12)


def region_ari(regions: pd.Series, found: ArrayLike) -> float:
    """Give the ARI over the spots that have a region."""
    scored = regions.notna().to_numpy()
    return float(adjusted_rand_score(regions[scored], np.asarray(found)[scored]))


def neighbours(embedding: np.ndarray, of: np.ndarray | None = None) -> np.ndarray:
    """Find the rows nearest to some other cells, or else to each row, itself left out."""
    return NearestNeighbors(n_neighbors=N_NEIGHBOURS).fit(embedding).kneighbors(of, return_distance=False)


def vote(codes: np.ndarray) -> np.ndarray:
    """Give each row's commonest code."""
    return mode(codes, axis=1).mode
