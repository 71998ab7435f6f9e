"""Marker files and tables, as people write them, to one long table."""

from cellfactor.markers._files import load
from cellfactor.markers._table import N_TOP, Markers, marker_table

__all__ = ["N_TOP", "Markers", "load", "marker_table"]
