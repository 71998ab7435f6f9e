"""What the methods share: gene selection, PCA, sketches, cell and spot graphs, and batch alignment."""

from cellfactor.geometry._alignment import Alignment, NewBatches
from cellfactor.geometry._clusters import bisecting_kmeans, group_means
from cellfactor.geometry._expression import TARGET_SUM, TRANSCRIPTOME, Expression, Floats, log_of_counts
from cellfactor.geometry._graphs import gaussian_graph, hop_diameter, neighbor_distances, row_shares, subgraph
from cellfactor.geometry._matches import BatchClusters
from cellfactor.geometry._neighborhoods import (
    adaptive_weights,
    neighbor_count,
    neighbor_links,
)
from cellfactor.geometry._pca import noise_share, pca
from cellfactor.geometry._points import column_directions, farthest_points, renumbered, shares_of, unit_rows
from cellfactor.geometry._selection import excess_variation, gene_moments, shared_variation, top_genes, variability
from cellfactor.geometry._signatures import marker_scores, on_by_chance
from cellfactor.geometry._sketch import SKETCH_SIZE, draw_sketch, fair_rows, random_rows
from cellfactor.geometry._space import Space, check_tau
from cellfactor.geometry._studies import without_studies

__all__ = [
    "SKETCH_SIZE",
    "TARGET_SUM",
    "TRANSCRIPTOME",
    "Alignment",
    "BatchClusters",
    "Expression",
    "Floats",
    "NewBatches",
    "Space",
    "adaptive_weights",
    "bisecting_kmeans",
    "check_tau",
    "column_directions",
    "draw_sketch",
    "excess_variation",
    "fair_rows",
    "farthest_points",
    "gaussian_graph",
    "gene_moments",
    "group_means",
    "hop_diameter",
    "log_of_counts",
    "marker_scores",
    "neighbor_count",
    "neighbor_distances",
    "neighbor_links",
    "noise_share",
    "on_by_chance",
    "pca",
    "random_rows",
    "renumbered",
    "row_shares",
    "shared_variation",
    "shares_of",
    "subgraph",
    "top_genes",
    "unit_rows",
    "variability",
    "without_studies",
]
