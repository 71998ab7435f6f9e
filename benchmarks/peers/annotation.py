"""Peers for annotation. Each uses the evidence that it can, with gene names in upper case."""

import anndata as ad
import numba
import numpy as np
import pandas as pd
import scanpy as sc
from sklearn.neighbors import KNeighborsClassifier
from sklearn.semi_supervised import LabelSpreading

from benchmarks.common import Method, log_normalised, principal_components, upper_cased
from benchmarks.suites.annotation import Task

WITH_LABELS = ("labels + markers", "labels")
WITH_REFERENCE = ("reference + markers", "reference")
WITH_MARKERS = ("markers", "labels + markers", "reference + markers")


def _training_set(task: Task) -> tuple[ad.AnnData, ad.AnnData, np.ndarray]:
    """Give the query, the labelled cells (its own or the reference's) and their labels, logged, on shared genes."""
    query = upper_cased(task.query)
    if task.reference is None:
        known, key = query[query.obs[task.labels_key].notna()], task.labels_key
    else:
        known, key = upper_cased(task.reference), task.reference_labels_key
    genes = query.var_names.intersection(known.var_names)
    return log_normalised(query[:, genes]), log_normalised(known[:, genes]), known.obs[key].to_numpy(str)


def singler(task: Task) -> list[str]:
    from singler import annotate_single

    query, known, labels = _training_set(task)
    genes = list(query.var_names)
    result = annotate_single(
        query.X.T.sorted_indices(),
        known.X.T.sorted_indices(),
        labels.tolist(),
        test_features=genes,
        ref_features=genes,
        num_threads=numba.config.NUMBA_NUM_THREADS,
    )
    return list(result["best"])


def celltypist(task: Task) -> pd.Series:
    from celltypist import annotate, logger, train

    logger.set_level("ERROR")
    query, known, labels = _training_set(task)
    return annotate(query, model=train(known, labels=labels)).predicted_labels["predicted_labels"]


def harmony(task: Task) -> np.ndarray:
    from harmonypy import run_harmony

    query, known, labels = _training_set(task)
    both = ad.concat({"reference": known, "query": query}, label="source")
    components = principal_components(both, batch_key="source")
    threads = numba.config.NUMBA_NUM_THREADS
    merged = np.asarray(run_harmony(components, both.obs, "source", verbose=False, ncores=threads).Z_corr)
    return KNeighborsClassifier(15).fit(merged[: known.n_obs], labels).predict(merged[known.n_obs :])


def label_spreading(task: Task) -> np.ndarray:
    labels = task.query.obs[task.labels_key].cat  # an unlabelled cell's code is -1, as scikit-learn wants
    model = LabelSpreading(kernel="knn", n_neighbors=15, alpha=0.8, max_iter=100)
    model.fit(principal_components(log_normalised(task.query)), labels.codes)
    return labels.categories.to_numpy()[model.transduction_]


def _clustered(task: Task) -> tuple[ad.AnnData, np.ndarray, pd.DataFrame]:
    """Give the logged query, its Leiden clusters, and a long table of the markers that it has."""
    query = log_normalised(upper_cased(task.query))
    query.obsm["X_pca"] = principal_components(query)
    sc.pp.neighbors(query, use_rep="X_pca")
    sc.tl.leiden(query, flavor="igraph", n_iterations=2)
    pairs = [(name, gene.upper()) for name, genes in task.markers.items() for gene in genes]
    markers = pd.DataFrame(pairs, columns=["source", "target"]).drop_duplicates()
    return query, query.obs["leiden"].to_numpy(int), markers[markers["target"].isin(query.var_names)]


def _best_of_cluster(scores: pd.DataFrame, clusters: np.ndarray) -> np.ndarray:
    return scores.groupby(clusters).mean().idxmax(axis=1).loc[clusters].to_numpy()


def decoupler(task: Task) -> np.ndarray:
    from decoupler import mt

    query, clusters, markers = _clustered(task)
    query.obs_names = query.obs_names.astype(object)  # decoupler cannot store its scores under a string index
    mt.ulm(query, markers.assign(weight=1.0), tmin=2)  # the default of five markers would drop short lists
    return _best_of_cluster(query.obsm["score_ulm"], clusters)


def sctype(task: Task) -> np.ndarray:
    """Sum z-scores over a type's markers, weighted by how few types share each (Ianevski et al. 2022)."""
    query, clusters, markers = _clustered(task)
    marks = pd.crosstab(markers["target"], markers["source"])
    specificity = 1 - (marks.sum(axis=1) - 1) / (len(task.markers) - 1)
    weights = marks.mul(specificity, axis=0) / np.sqrt(marks.sum())
    scaled = sc.pp.scale(query[:, marks.index].X.toarray(), max_value=10)
    return _best_of_cluster(pd.DataFrame(scaled @ weights.to_numpy(), columns=marks.columns), clusters)


METHODS = (
    Method("singler", "SingleR", singler, WITH_LABELS + WITH_REFERENCE, ("singler",)),
    Method("celltypist", "CellTypist", celltypist, WITH_LABELS + WITH_REFERENCE, ("celltypist",)),
    Method("harmony", "Harmony, then 15 neighbours", harmony, WITH_REFERENCE, ("harmonypy",)),
    Method("label-spreading", "label spreading on 50 PCs", label_spreading, WITH_LABELS),
    Method("decoupler", "decoupler ULM on Leiden clusters", decoupler, WITH_MARKERS, ("decoupler", "igraph")),
    Method("sctype", "ScType's score on Leiden clusters (re-implemented)", sctype, WITH_MARKERS, ("igraph",)),
)
