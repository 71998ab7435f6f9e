"""Peers for deconvolution."""

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from scipy.special import kl_div
from sklearn.decomposition import NMF, LatentDirichletAllocation

from benchmarks.common import Method, silent
from benchmarks.suites.deconvolution import Task

FREE = ("free", "regions", "mixtures, free")
WITH_REFERENCE = ("reference", "shifted", "mixtures, reference", "nothing taken out")
EPS = 1e-12


def _shares(weights: np.ndarray) -> np.ndarray:
    weights = np.maximum(weights, 0) + EPS  # a spot with no weight gets equal shares
    return weights / weights.sum(axis=1, keepdims=True)


def _counts(task: Task) -> np.ndarray:
    """Leave out genes with ten counts or fewer, as SNMF does. Dense is scikit-learn's faster layout here."""
    counts = task.query.X.toarray()
    return np.ascontiguousarray(counts[:, counts.sum(axis=0) > 10])


def nmf(task: Task) -> np.ndarray:
    model = NMF(task.n_components, init="nndsvda", solver="mu", beta_loss="kullback-leibler", random_state=task.seed)
    scores = model.fit_transform(_counts(task))
    return _shares(scores * model.components_.sum(axis=1))


def lda(task: Task) -> np.ndarray:
    return LatentDirichletAllocation(task.n_components, max_iter=30, random_state=task.seed).fit_transform(
        _counts(task)
    )


def marker_scores(task: Task) -> pd.DataFrame:
    """Average each type's markers, relative to their means, and stretch each type's score from zero to one."""
    # Spots mix linearly, and logging the values made this peer clearly worse.
    shares = pd.DataFrame(_shares(task.query.X.toarray()), columns=task.query.var_names)
    scaled = shares / shares.mean()
    scores = np.column_stack([scaled[genes].mean(axis=1) for genes in task.markers.values()])
    scores = (scores - scores.min(axis=0)) / np.ptp(scores, axis=0)
    return pd.DataFrame(_shares(scores), columns=list(task.markers))


def rctd(task: Task) -> pd.DataFrame:
    from rctd import RCTDConfig, Reference, run_rctd

    from benchmarks.peers.rctd_tables import provide_tables

    provide_tables()
    # The default filters suit whole transcriptomes; on small panels they drop spots and whole types.
    reference = Reference(task.reference, task.reference_labels_key, cell_min=1, min_UMI=1)
    # By its own documentation, compiling takes ten minutes or more and saves about 15%.
    config = RCTDConfig(UMI_min=1, counts_MIN=0, device="cpu", compile=False)
    with silent():
        result = run_rctd(task.query, reference, mode="full", config=config)
    return pd.DataFrame(_shares(result.weights), columns=result.cell_type_names)


def flashdeconv(task: Task) -> pd.DataFrame:
    from flashdeconv import tl

    spots, options = task.query.copy(), {"random_state": task.seed}
    if "spatial" not in spots.obsm:  # it needs positions, so give it some and turn its smoothing off
        spots.obsm["spatial"] = np.random.default_rng(task.seed).random((spots.n_obs, 2))
        options["lambda_spatial"] = 0.0
    if task.library_key:  # it knows no sections, so lay them side by side
        positions = spots.obsm["spatial"].astype(np.float64)
        positions[:, 0] += 2 * np.ptp(positions) * spots.obs[task.library_key].cat.codes.to_numpy()
        spots.obsm["spatial"] = positions
    tl.deconvolve(spots, task.reference, cell_type_key=task.reference_labels_key, **options)
    return spots.obsm["flashdeconv"]


def _dense_mixing(task: Task, tau: float = 0.5) -> np.ndarray:
    squared = cdist(task.query.obsm["spatial"], task.query.obsm["spatial"], "sqeuclidean")
    if task.library_key:
        sections = task.query.obs[task.library_key].cat.codes.to_numpy()
        squared[sections[:, None] != sections] = np.inf
    squared /= np.median(np.partition(squared, 1, axis=1)[:, 1])  # so that one bracket suits any unit

    def mixing(log_gamma: float) -> np.ndarray:
        weights = np.exp(-np.exp(log_gamma) * squared)
        weights[weights < 1e-3] = 0
        return weights / weights.sum(axis=1, keepdims=True)

    return mixing(brentq(lambda log_gamma: mixing(log_gamma).diagonal().mean() - tau, -5, 5, xtol=1e-3))


def dense_snmf(task: Task) -> np.ndarray:
    """Run the published SNMF procedure with every matrix dense, in float64, as its authors store them."""
    counts, mixing = _counts(task).astype(np.float64), _dense_mixing(task)
    mixing_sums = mixing.sum(axis=1, keepdims=True)

    def fit(scores: np.ndarray, loadings: np.ndarray, max_iter: int, tol: float) -> float:
        mixed, previous = mixing.T @ scores, np.inf
        for i in range(max_iter):
            loadings *= (counts / (mixed @ loadings.T + EPS)).T @ mixed / (mixed.sum(axis=0) + EPS)
            pull = mixing @ (counts / (mixed @ loadings.T + EPS) @ loadings)
            scores *= pull / (mixing_sums * loadings.sum(axis=0) + EPS)
            mixed = mixing.T @ scores
            if tol or i == max_iter - 1:  # the short starts need only their last loss
                loss = kl_div(counts, mixed @ loadings.T + EPS).sum()
                if abs(previous - loss) < tol * loss:
                    break
                previous = loss
        return loss

    rng = np.random.default_rng(task.seed)
    starts = [[rng.random((n, task.n_components)) for n in counts.shape] for _ in range(10)]
    scores, loadings = min(starts, key=lambda start: fit(*start, max_iter=200, tol=0))
    fit(scores, loadings, max_iter=2000, tol=1e-4)
    return _shares(mixing.T @ scores * np.percentile(loadings, 75, axis=0))


METHODS = (
    Method("sklearn-nmf", "scikit-learn NMF (KL, NNDSVDa start)", nmf, FREE),
    Method("sklearn-lda", "scikit-learn LDA", lda, FREE),
    Method("marker-scores", "scaled marker scores", marker_scores, ("markers",)),
    Method("rctd", "RCTD (Python port, uncompiled, full mode)", rctd, WITH_REFERENCE, ("rctd-py", "torch")),
    Method("flashdeconv", "FlashDeconv", flashdeconv, WITH_REFERENCE, ("flashdeconv",)),
)
# Timed only: the accuracy tables have this procedure as our paper flavor.
DENSE_SNMF = Method("dense-snmf", "SNMF as published, in dense NumPy (re-implemented)", dense_snmf, FREE)
