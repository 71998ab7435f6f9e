"""Plots of a fit. They write nothing to the object but palettes in ``uns``."""

from cellfactor.pl._factor_marker_heatmap import factor_marker_heatmap
from cellfactor.pl._rs_plot import rs_plot
from cellfactor.pl._spatial_proportions import spatial_proportions

__all__ = ["factor_marker_heatmap", "rs_plot", "spatial_proportions"]
