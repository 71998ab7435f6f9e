"""Preprocessing: the papers' marker matrix, cell graph and mixing matrix."""

from cellfactor.pp._marker_matrix import marker_matrix
from cellfactor.pp._mutual_knn_graph import mutual_knn_graph
from cellfactor.pp._spatial_mixing_matrix import spatial_mixing_matrix

__all__ = ["marker_matrix", "mutual_knn_graph", "spatial_mixing_matrix"]
