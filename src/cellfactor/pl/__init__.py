"""Plots of a fit. They write nothing to the object but palettes in ``uns``."""

from cellfactor.pl._colocalization import colocalization
from cellfactor.pl._confusion import confusion
from cellfactor.pl._domain_composition import domain_composition
from cellfactor.pl._evidence import evidence
from cellfactor.pl._factor_marker_heatmap import factor_marker_heatmap
from cellfactor.pl._loss_curve import loss_curve
from cellfactor.pl._rank_curve import rank_curve
from cellfactor.pl._rs_plot import rs_plot
from cellfactor.pl._spatial_proportions import spatial_proportions
from cellfactor.pl._top_genes import top_genes

__all__ = [
    "colocalization",
    "confusion",
    "domain_composition",
    "evidence",
    "factor_marker_heatmap",
    "loss_curve",
    "rank_curve",
    "rs_plot",
    "spatial_proportions",
    "top_genes",
]
