"""How well clusters agree with known labels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from cellfactor.input import TypeNames
from cellfactor.metrics._rows import check_labelled, paired_columns

if TYPE_CHECKING:
    from collections.abc import Hashable

    from numpy.typing import ArrayLike


def clustering_scores(truth: ArrayLike, clusters: ArrayLike) -> dict[str, float]:
    """Score a clustering against known labels.

    Parameters
    ----------
    truth
        Each cell's label. Cells whose label is missing or ``"Unknown"`` are not scored.
    clusters
        Each cell's cluster, paired by index if both have one.

    Returns
    -------
    ``"ari"`` (adjusted Rand index), ``"nmi"`` (normalised mutual information), ``"purity"`` (the share of cells
    that have their cluster's commonest label) and ``"accuracy"`` (the share whose cluster :func:`match_clusters`
    pairs with their label).

    Examples
    --------
    >>> cf.metrics.clustering_scores(["B", "B", "T", "T"], [1, 1, 0, 0])
    {'ari': 1.0, 'nmi': 1.0, 'purity': 1.0, 'accuracy': 1.0}
    """
    types, groups = _labelled(truth, clusters)
    table = contingency_matrix(types.codes, groups.codes)
    return {
        "ari": float(adjusted_rand_score(types.codes, groups.codes)),
        "nmi": float(normalized_mutual_info_score(types.codes, groups.codes)),
        "purity": float(table.max(axis=0).sum() / len(types)),
        "accuracy": float(table[_pairs(table)].sum() / len(types)),
    }


def match_clusters(truth: ArrayLike, clusters: ArrayLike) -> dict[Hashable, Hashable]:
    """Pair clusters with labels one to one, so that as many cells as possible agree (Hungarian matching).

    Parameters
    ----------
    truth
        Each cell's label. Cells whose label is missing or ``"Unknown"`` take no part.
    clusters
        Each cell's cluster, paired by index if both have one.

    Returns
    -------
    The label of each cluster. A cluster is left out if none of its cells' labels remains for it.

    Examples
    --------
    >>> cf.metrics.match_clusters(["B", "B", "T", "T", "T"], [1, 1, 0, 0, 2])
    {1: 'B', 0: 'T'}
    """
    types, groups = _labelled(truth, clusters)
    rows, columns = _pairs(contingency_matrix(types.codes, groups.codes))
    return dict(zip(groups.categories[columns].tolist(), types.categories[rows].tolist(), strict=True))


def _pairs(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = linear_sum_assignment(table, maximize=True)
    # The solver also pairs up leftovers that have no cell in common.
    overlap = table[rows, columns] > 0
    return rows[overlap], columns[overlap]


def _labelled(truth: ArrayLike, clusters: ArrayLike) -> tuple[pd.Categorical, pd.Categorical]:
    """Both labellings on the cells that have a true label, without unused categories."""
    columns = paired_columns(truth, clusters, "clusters")
    types, groups = map(pd.Categorical, columns)
    check_labelled(known := TypeNames().add_labels(columns[0]) >= 0)
    if groups[known].isna().any():
        raise ValueError("Some labelled cells have no cluster. Leave them out, or give them a cluster of their own.")
    return types[known].remove_unused_categories(), groups[known].remove_unused_categories()
