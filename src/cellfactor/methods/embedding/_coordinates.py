"""From a cell's shares of the factors to its coordinates, which must keep a long trajectory in one piece."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cellfactor.geometry import hop_diameter, neighbor_count, neighbor_links

if TYPE_CHECKING:
    from cellfactor.geometry import Floats
    from cellfactor.kernels import Device

POWER = 0.6  # near the root, which evens out noise; a little above it, clusters hold together better
LONG_PATH = 30  # links from end to end. Clusters span under 20, and `sc.tl.dpt` fails from about 40


def coordinates_of(shares: Floats, means: Floats, power: float) -> Floats:
    """Take each share over its mean, so that a rare program counts like a common one."""
    return (shares / (means + 1e-4)) ** power


def is_long_path(device: Device, shares: Floats) -> bool:
    """Say whether the cells lie on a long, thin line, which `sc.tl.dpt` takes for separate groups."""
    return _span(device, shares, POWER) > LONG_PATH


def widening_power(device: Device, shares: Floats) -> float:
    """Lower the power until the noise of idle factors widens the path, at some cost to the order of close cells."""
    lower = (POWER * 0.75**step for step in range(1, 6))
    return next((own for own in lower if _span(device, shares, own) <= LONG_PATH / 2), POWER * 0.75**5)


def _span(device: Device, shares: Floats, power: float) -> int:
    points = coordinates_of(shares, shares.mean(axis=0), power)
    return hop_diameter(neighbor_links(device, points, None, neighbor_count(None, len(points))))
