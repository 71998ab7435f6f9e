"""The three papers' equations in dense float64, sharing no code with the package."""

import numpy as np
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from scipy.special import kl_div

EPSILON = 1e-10


def uniform_start(shape, rank, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.random((size, rank), np.float32).astype(float) for size in shape]


def knn_graph(points, count, mutual):
    distances = cdist(points, points)
    np.fill_diagonal(distances, np.inf)
    near = np.zeros(distances.shape, bool)
    np.put_along_axis(near, np.argsort(distances, axis=1)[:, :count], True, axis=1)
    weights = np.exp(-(distances**2) / (2 * np.median(distances[near]) ** 2))
    return weights * (near & near.T if mutual else near | near.T)


def mixing_matrix(positions, tau):
    squares = cdist(positions, positions, "sqeuclidean")

    def shares(gamma):
        weights = np.exp(-gamma * squares)
        weights[weights < 1e-3] = 0
        return weights / weights.sum(axis=1, keepdims=True)

    return shares(brentq(lambda gamma: np.diag(shares(gamma)).mean() - tau, 1e-6, 1e4, xtol=1e-12))


def scanmf(X, H, W, M, P, A, alpha0, alpha, beta, gamma):
    D = np.diag(A.sum(axis=1))
    while True:
        W = W * 2 * (X.T @ H) / (2 * W @ H.T @ H + alpha0 + alpha * (1 - M))
        H = H * 2 * (X @ W + gamma * A @ H) / (2 * H @ W.T @ W + beta * (1 - P) + 2 * gamma * D @ H)
        penalties = alpha0 * W.sum() + alpha * (W * (1 - M)).sum() + beta * (H * (1 - P)).sum()
        yield H, W, ((X - H @ W.T) ** 2).sum() + penalties + gamma * np.trace(H.T @ (D - A) @ H)


def gpnmf_family(X, H, W, A, weight, flavor):
    D = np.diag(A.sum(axis=1))
    seen = X > 0 if flavor == "masked" else np.ones(X.shape)
    reweighted = flavor in {"paper", "rnmf", "rgnmf"}
    step = 2 * weight if reweighted else weight

    def lengths(H, W):
        F = H @ W.T
        residual = (X - F) + F * np.log(F / (X + EPSILON)) if flavor == "paper" else seen * (X - F)
        return np.linalg.norm(residual, axis=1)

    while True:
        q = 1 / lengths(H, W) if reweighted else np.ones(len(X))
        Q = np.diag(q / q.mean())
        W = W * (X.T @ Q @ H) / ((seen * (H @ W.T)).T @ Q @ H + EPSILON)
        H = H * (Q @ X @ W + step * A @ H) / (Q @ (seen * (H @ W.T)) @ W + step * D @ H + EPSILON)
        power = 1 if flavor in {"rnmf", "rgnmf"} else 2
        yield H, W, (lengths(H, W) ** power).sum() + weight * np.trace(H.T @ (D - A) @ H)


def snmf(X, H, W, S):
    while True:
        W = W * ((X / (S.T @ H @ W.T)).T @ S.T @ H) / (S.T @ H).sum(axis=0)
        H = H * (S @ (X / (S.T @ H @ W.T)) @ W) / np.outer(S.sum(axis=1), W.sum(axis=0))
        yield H, W, kl_div(X, S.T @ H @ W.T).sum()
