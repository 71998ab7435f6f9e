import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from planted import store_fit

import cellfactor as cf

# One gene a row: its markers for the types A, B and C, then its loadings on their factors.
GENES = np.array(
    [
        [[1, 0, 0], [5, 1, 0]],
        [[1, 0, 0], [4, 0, 1]],
        [[1, 0, 0], [0, 3, 1]],  # on the wrong factor
        [[0.5, 0.5, 0], [0, 2, 1]],  # shared
        [[0, 1, 0], [1, 6, 0]],
        [[0, 1, 0], [0, 6, 0]],
        [[0, 1, 0], [0, 0, 0]],  # fitted, but on no factor
        [[0, -1, -1], [9, 0, 0]],  # only a negative marker
        [[0, 0, 0], [0, 0, 9]],  # no marker
        [[1, 0, 0], [0, 0, 0]],  # outside the fit
    ]
)


def fitted(markers, loadings):
    adata = AnnData(np.zeros((2, len(loadings)), np.float32))
    store_fit(
        adata,
        "anmf",
        factors=["A", "B", "C"],
        scores=np.ones((2, 3)),
        loadings=loadings,
        used=np.arange(len(loadings)) < len(loadings) - 1,
        empty=np.zeros(2, bool),
        markers=markers,
    )
    return adata


def test_marker_shares():
    shares = cf.metrics.marker_shares(fitted(GENES[:, 0], GENES[:, 1]))
    assert list(shares.index) == ["A", "B"]
    assert list(shares.columns) == ["A", "B", "C"]
    np.testing.assert_allclose(shares, [[0.5, 0.5, 0], [0, 0.75, 0]])


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
def test_marker_accuracy_ignores_the_order_of_factors(order):
    assert cf.metrics.marker_accuracy(fitted(GENES[:, 0], GENES[:, 1][:, order])) == pytest.approx(5 / 7)


@pytest.mark.parametrize("metric", ["marker_shares", "marker_accuracy"])
@pytest.mark.parametrize("markers", [None, -np.abs(GENES[:, 0])])
def test_marker_metrics_need_positive_markers(metric, markers):
    with pytest.raises(ValueError, match=r"no positive markers.*markers="):
        getattr(cf.metrics, metric)(fitted(markers, GENES[:, 1]))


def test_a_perfect_clustering_scores_one():
    scores = cf.metrics.clustering_scores(list("aabbc"), [7, 7, 0, 0, 3])
    assert scores == pytest.approx({"ari": 1, "nmi": 1, "purity": 1, "accuracy": 1})


def test_splitting_a_type_keeps_purity_but_costs_accuracy():
    scores = cf.metrics.clustering_scores(list("aaaabbbb"), [0, 0, 1, 1, 2, 2, 2, 2])
    assert scores == pytest.approx({"ari": 16 / 23, "nmi": 0.8, "purity": 1, "accuracy": 0.75})


def test_matching_beats_the_greedy_choice():
    truth, clusters = list("aaaaabb"), [0, 0, 0, 1, 1, 0, 0]
    assert cf.metrics.match_clusters(truth, clusters) == {1: "a", 0: "b"}
    assert cf.metrics.clustering_scores(truth, clusters)["accuracy"] == pytest.approx(4 / 7)


def test_matching_needs_a_cell_in_common():
    assert cf.metrics.match_clusters(list("aaaaab"), [0, 0, 0, 0, 1, 0]) == {0: "a"}


def test_unlabelled_cells_and_unused_categories_are_not_scored():
    truth = pd.Series(pd.Categorical(["a", None, "b", "Unknown"], categories=["unused", "Unknown", "a", "b"]))
    clusters = pd.Series(["x", "w", "y", "x"], dtype="category")
    assert cf.metrics.match_clusters(truth, clusters) == {"x": "a", "y": "b"}
    assert cf.metrics.clustering_scores(truth, clusters)["purity"] == 1


@pytest.mark.parametrize(
    ("truth", "clusters", "message"),
    [
        (["a", "b"], [0], "one value for each cell"),
        ("cell_type", "leiden", "one value for each cell"),
        (["Unknown", None], [0, 1], "Every true label"),
        (["a", "b"], [0, None], "no cluster"),
    ],
)
def test_clustering_errors(truth, clusters, message):
    with pytest.raises(ValueError, match=message):
        cf.metrics.clustering_scores(truth, clusters)


def test_annotation_scores_skip_missing_truth_and_count_unknown_as_wrong():
    truth = pd.Series(["B", "B", "B", "T", None, "Unknown"], dtype="category")
    scores = cf.metrics.annotation_scores(truth, ["b", "b", "Unknown", "T", "T", "Unknown"])
    assert scores == pytest.approx({"accuracy": 0.75, "weighted_f1": 0.75 * 0.8 + 0.25})


def test_numbered_types_match_their_names():
    assert cf.metrics.annotation_scores([0, 1, np.nan, 1], ["0", "1", "1", None])["accuracy"] == pytest.approx(2 / 3)


def test_calibration_error():
    truth, predicted = [*"aaaaaa", None], list("aaababb")
    assert cf.metrics.calibration_error(truth, predicted, [0.75] * 4 + [0.5, 0.5, np.nan]) == 0
    assert cf.metrics.calibration_error(truth, predicted, [1] * 4 + [0, 0, 0]) == pytest.approx(2 / 6)


@pytest.mark.parametrize(
    ("truth", "confidence", "message"),
    [(["a"], [1, 1], "one value for each"), ([None, None], [1, 1], "Every true"), (["a", "b"], [1, 90], "0 to 1")],
)
def test_annotation_metric_errors(truth, confidence, message):
    with pytest.raises(ValueError, match=message):
        cf.metrics.calibration_error(truth, ["a", "b"], confidence)
