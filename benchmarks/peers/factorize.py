"""The peer of ``cellfactor.factorize``: scikit-learn's NMF."""

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.decomposition import NMF

SOLVERS = {"poisson": {"solver": "mu", "beta_loss": "kullback-leibler"}, "frobenius": {"solver": "cd"}}


def fit(X: np.ndarray | csr_matrix, k: int, loss: str) -> tuple[np.ndarray, np.ndarray, int]:
    """Fit until its default stopping rule ends the run, and give the scores, loadings and number of iterations."""
    model = NMF(k, init="nndsvda", random_state=0, **SOLVERS[loss])
    return model.fit_transform(X), model.components_.T, model.n_iter_


def iterate(X: np.ndarray | csr_matrix, k: int, loss: str, n_iter: int) -> None:
    """Take exactly ``n_iter`` steps from a start that costs next to nothing."""
    NMF(k, init="random", random_state=0, max_iter=n_iter, tol=0, **SOLVERS[loss]).fit(X)
