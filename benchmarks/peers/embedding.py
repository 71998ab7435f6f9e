"""Peers for embedding, both on 2,000 variable genes."""

import numpy as np
from sklearn.decomposition import NMF

from benchmarks.common import Method, log_normalised, principal_components, variable_genes
from benchmarks.suites.embedding import Task


def pca(task: Task) -> np.ndarray:
    return principal_components(log_normalised(task.query))


def nmf(task: Task) -> np.ndarray:
    model = NMF(44, init="nndsvda", random_state=task.seed)
    scores = model.fit_transform(variable_genes(log_normalised(task.query)).X)
    # Each factor's scale is arbitrary, and distances mean little until the loadings have unit length.
    return scores * np.linalg.norm(model.components_, axis=1)


METHODS = (
    Method("pca", "scanpy: log, scale, 50 PCs", pca),
    Method("sklearn-nmf", "scikit-learn NMF, 44 factors", nmf),
)
