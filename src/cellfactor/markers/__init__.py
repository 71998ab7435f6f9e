"""Marker files and tables, as people write them, to one long table."""

from cellfactor.markers._files import load
from cellfactor.markers._table import N_TOP, Markers, marker_table
from cellfactor.markers._text import as_text

__all__ = ["N_TOP", "Markers", "as_text", "load", "marker_table"]
