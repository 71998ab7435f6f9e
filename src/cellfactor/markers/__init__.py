"""Marker files and tables, as people write them, to one long table."""

from cellfactor.markers._files import load
from cellfactor.markers._grid import grid_table
from cellfactor.markers._layouts import from_columns
from cellfactor.markers._table import N_TOP, Markers, marker_table
from cellfactor.markers._text import as_text

__all__ = ["N_TOP", "Markers", "as_text", "from_columns", "grid_table", "load", "marker_table"]
