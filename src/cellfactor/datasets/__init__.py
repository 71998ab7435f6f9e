"""Data to try the tools on.

Published data is downloaded on first use, checked against a pinned checksum, and kept in your cache folder. The
environment variable `CELLFACTOR_DATA_DIR` sets another folder, which may be read-only if it already holds the files.
The data keeps the terms of its sources.
"""

from cellfactor.datasets._cells import endocrinogenesis, pancreas_baron, pancreas_segerstolpe, pbmc_kang
from cellfactor.datasets._sctype_markers import sctype_markers
from cellfactor.datasets._simulate_cells import simulate_cells
from cellfactor.datasets._simulate_spots import simulate_spots
from cellfactor.datasets._slides import pdac, visium_mouse_brain

__all__ = [
    "endocrinogenesis",
    "pancreas_baron",
    "pancreas_segerstolpe",
    "pbmc_kang",
    "pdac",
    "sctype_markers",
    "simulate_cells",
    "simulate_spots",
    "visium_mouse_brain",
]
