"""Scores of a fit, including the numbers that the plots draw."""

from cellfactor.metrics._annotation import annotation_scores, calibration_error
from cellfactor.metrics._clustering import clustering_scores, match_clusters
from cellfactor.metrics._markers import marker_accuracy, marker_shares
from cellfactor.metrics._proportions import proportion_scores
from cellfactor.metrics._reconstruction import reconstruction_scores, rs_scores

__all__ = [
    "annotation_scores",
    "calibration_error",
    "clustering_scores",
    "marker_accuracy",
    "marker_shares",
    "match_clusters",
    "proportion_scores",
    "reconstruction_scores",
    "rs_scores",
]
