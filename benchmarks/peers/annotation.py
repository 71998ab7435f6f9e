"""Peers for annotation. Each uses the evidence that it can, with gene names in upper case."""

from functools import partial

import anndata as ad
import numba
import numpy as np
import pandas as pd
import scanpy as sc
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading

from benchmarks.common import UNKNOWN, Method, log_normalised, principal_components, upper_cased, variable_genes
from benchmarks.peers.batches import harmonised
from benchmarks.suites import mismatch
from benchmarks.suites.annotation import Calls, Task

WITH_LABELS = ("labels + markers", "labels", "fine, labels")
WITH_REFERENCE = ("reference + markers", "reference", "fine, reference", *(f"{c}, reference" for c in mismatch.TARGETS))
WITH_MARKERS = ("markers", "labels + markers", "reference + markers", "databases")
MISMATCHED_MARKERS = tuple(f"{case}, markers" for case in mismatch.TARGETS)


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


def _likeliest(probabilities: np.ndarray, types: np.ndarray) -> Calls:
    return Calls(types[probabilities.argmax(axis=1)], probabilities.max(axis=1))


def logistic_regression(task: Task) -> Calls:
    query, known, labels = _training_set(task)
    basis = variable_genes(query if task.reference is None else known)
    scaler = StandardScaler().fit(basis.X.toarray())
    train, test = (scaler.transform(cells[:, basis.var_names].X.toarray()).clip(max=10) for cells in (known, query))
    model = LogisticRegression(C=0.02, max_iter=300).fit(train, labels)
    return _likeliest(model.predict_proba(test), model.classes_)


def celltypist(task: Task) -> Calls:
    from celltypist import annotate, logger, train

    logger.set_level("ERROR")
    query, known, labels = _training_set(task)
    found = annotate(query, model=train(known, labels=labels))
    return Calls(found.predicted_labels["predicted_labels"], found.probability_matrix.max(axis=1))


def harmony(task: Task) -> Calls:
    query, known, labels = _training_set(task)
    merged = harmonised(ad.concat({"reference": known, "query": query}, label="source"), "source", task.seed)
    model = KNeighborsClassifier(15).fit(merged[: known.n_obs], labels)
    return _likeliest(model.predict_proba(merged[known.n_obs :]), model.classes_)


def label_spreading(task: Task) -> Calls:
    labels = task.query.obs[task.labels_key].cat  # an unlabelled cell's code is -1, as scikit-learn wants
    model = LabelSpreading(kernel="knn", n_neighbors=15, alpha=0.8, max_iter=100)
    model.fit(principal_components(log_normalised(task.query)), labels.codes)
    return _likeliest(model.label_distributions_, labels.categories.to_numpy()[model.classes_])


def _clustered(task: Task) -> tuple[ad.AnnData, np.ndarray, pd.DataFrame]:
    """Give the logged query, its Leiden clusters, and a long table of the markers that it has."""
    query = log_normalised(upper_cased(task.query))
    query.obsm["X_pca"] = principal_components(query)
    sc.pp.neighbors(query, use_rep="X_pca", transformer="sklearn")  # exact at any size
    sc.tl.leiden(query, flavor="igraph", n_iterations=2)
    if isinstance(task.markers, pd.DataFrame):
        rows = task.markers[["cell_type", "gene", "weight"]].itertuples(index=False)
    else:
        rows = ((name, gene, 1.0) for name, genes in task.markers.items() for gene in genes)
    rows = [(name, gene.upper(), weight) for name, gene, weight in rows]
    markers = pd.DataFrame(rows, columns=["source", "target", "weight"]).drop_duplicates(["source", "target"])
    return query, query.obs["leiden"].to_numpy(int), markers[markers["target"].isin(query.var_names)]


def _best_of_cluster(scores: pd.DataFrame, clusters: np.ndarray, least: float = -np.inf) -> np.ndarray:
    means = scores.groupby(clusters).mean()
    return means.idxmax(axis=1).where(means.max(axis=1) >= least, UNKNOWN).loc[clusters].to_numpy()


def decoupler(task: Task) -> np.ndarray:
    from decoupler import mt

    query, clusters, markers = _clustered(task)
    query.obs_names = query.obs_names.astype(object)  # decoupler cannot store its scores under a string index
    mt.ulm(query, markers, tmin=2)  # the default of five markers would drop short lists
    return _best_of_cluster(query.obsm["score_ulm"], clusters)


def sctype(task: Task, least: float = -np.inf) -> np.ndarray:
    """Sum z-scores over a type's markers, weighted by how few types share each (Ianevski et al. 2022)."""
    query, clusters, markers = _clustered(task)
    marks = markers.pivot_table("weight", "target", "source")
    up, down = marks > 0, marks < 0
    n_types = task.markers["cell_type"].nunique() if isinstance(task.markers, pd.DataFrame) else len(task.markers)
    specificity = 1 - (up.sum(axis=1).clip(lower=1) - 1) / (n_types - 1)
    weights = (up / np.sqrt(up.sum().clip(lower=1)) - down / np.sqrt(down.sum().clip(lower=1))).mul(specificity, axis=0)
    scaled = sc.pp.scale(query[:, marks.index].X.toarray(), max_value=10)
    return _best_of_cluster(pd.DataFrame(scaled @ weights.to_numpy(), columns=marks.columns), clusters, least)


METHODS = (
    Method("logistic", "logistic regression", logistic_regression, WITH_LABELS + WITH_REFERENCE),
    Method("singler", "SingleR", singler, WITH_LABELS + WITH_REFERENCE, ("singler",)),
    Method("celltypist", "CellTypist", celltypist, WITH_LABELS + WITH_REFERENCE, ("celltypist",)),
    Method("harmony", "Harmony, then 15 neighbours", harmony, WITH_REFERENCE, ("harmonypy",)),
    Method("label-spreading", "label spreading on 50 PCs", label_spreading, WITH_LABELS),
    Method("decoupler", "decoupler ULM on Leiden clusters", decoupler, WITH_MARKERS, ("decoupler", "igraph")),
    Method("sctype", "ScType's score on Leiden clusters (re-implemented)", sctype, WITH_MARKERS, ("igraph",)),
    Method(
        "sctype-unknown",
        'ScType\'s score on Leiden clusters, `"Unknown"` below 0.25 (re-implemented)',
        partial(sctype, least=0.25),
        MISMATCHED_MARKERS,
        ("igraph",),
    ),
)
