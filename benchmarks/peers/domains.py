"""The peer for domains: BANKSY (Singhal et al. 2024)."""

from collections.abc import Callable

import numpy as np
from sklearn.decomposition import PCA

from benchmarks.common import Method, log_normalised, silent, variable_genes
from benchmarks.suites.domains import Task

COORDINATES = ("x", "y", "spatial")  # only plots read the first two
RESOLUTIONS, N_HALVINGS = (0.01, 4.0), 12


def _with_n_clusters(cluster: Callable[[float], np.ndarray], n: int) -> np.ndarray:
    """Bisect Leiden's resolution, and keep the clustering whose size is nearest to ``n``."""
    (low, high), tried = RESOLUTIONS, {}
    for _ in range(N_HALVINGS):
        middle = np.sqrt(low * high)
        labels = cluster(middle)
        found = len(np.unique(labels))
        tried[found] = labels
        if found == n:
            break
        low, high = (middle, high) if found < n else (low, middle)
    return tried[min(tried, key=lambda found: abs(found - n))]


@silent()
def banksy(task: Task) -> np.ndarray:
    from banksy.embed_banksy import generate_banksy_matrix
    from banksy.initialize_banksy import initialize_banksy
    from banksy.main import LeidenPartition
    from banksy_utils.refine_clusters import refine_once

    spots = variable_genes(log_normalised(task.query))
    spots.X = spots.X.toarray()
    graphs = initialize_banksy(spots, COORDINATES, 18, plt_edge_hist=False, plt_nbr_weights=False, plt_theta=False)
    _, matrix = generate_banksy_matrix(spots, graphs, [0.8 if task.single_cells else 0.2], max_m=1, verbose=False)
    components = PCA(20, random_state=task.seed).fit_transform(np.nan_to_num(matrix.X))
    leiden = LeidenPartition(components, num_nn=50, verbose=False)
    labels = _with_n_clusters(
        lambda resolution: leiden.partition(resolution, n_iterations=-1, seed=task.seed)[0].dense, task.n_domains
    )
    return refine_once(spots, labels, None, COORDINATES)[0]


METHODS = (Method("banksy", "BANKSY", banksy, requires=("pybanksy",)),)
