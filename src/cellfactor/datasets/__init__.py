"""Data to try the tools on."""

from cellfactor.datasets._simulate_cells import simulate_cells
from cellfactor.datasets._simulate_spots import simulate_spots

__all__ = ["simulate_cells", "simulate_spots"]
