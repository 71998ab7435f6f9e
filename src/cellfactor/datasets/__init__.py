"""Data to try the tools on."""

from cellfactor.datasets._simulate_cells import simulate_cells

__all__ = ["simulate_cells"]
