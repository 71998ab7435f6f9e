"""Small groups of like cells. One cell has too few counts to show that a gene is off; a population has enough."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import TRANSCRIPTOME, bisecting_kmeans, neighbor_links, unit_rows

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from scipy import sparse

    from cellfactor.geometry import Expression, Floats
    from cellfactor.kernels import Device

POPULATIONS = 1.0  # times the root of the number of cells, so that their number and their depth both grow
FEW_CELLS = 10.0  # a group of this many has half a say in what is usual
HALF_ON = 0.45  # the level at which a gene is half on
PEAK_SHARE = 0.4  # of a gene's highest level in the sample: below this it is partly ambient or leaky
ALIKE = 0.02  # the distance between populations that differ in little but noise


def find_populations(
    points: Floats, signal: Floats, device: Device, links: sparse.csr_matrix | None, n_neighbors: int
) -> NDArray[np.intp]:
    """Average each cell with its neighbours, and cut the cells into many more populations than there are types."""
    if len(points) <= FEW_CELLS:  # whose neighbours would be of other types
        return np.arange(len(points))
    directions = unit_rows(points * np.sqrt(signal / (signal + 1)))
    links = neighbor_links(device, directions, links, n_neighbors)
    smoothed = unit_rows(directions + links @ directions).astype(np.float32)
    return bisecting_kmeans(smoothed, int(POPULATIONS * np.sqrt(len(directions))) + 3)


@dataclass(frozen=True)
class Profiles:
    """The summed counts of some groups of cells."""

    counts: Floats
    """Groups by genes."""
    exposures: Floats
    """A column: what the counts are divided by to give levels."""
    sizes: Floats
    """The number of cells in each group."""

    @classmethod
    def of(cls, cells: Expression, groups: NDArray[np.intp], n_groups: int) -> Profiles:
        """Sum effective counts. Cells of the group -1 are left out."""
        device = cells.counts.device
        counts = device.to_host(cells.counts.group_sums(device.xp.asarray(groups), n_groups))
        exposures = counts.sum(axis=1, keepdims=True) / min(len(cells.genes), TRANSCRIPTOME) + np.float32(1e-9)
        return cls(counts, exposures, np.bincount(groups + 1, minlength=n_groups + 1)[1:].astype(np.float32))

    def pooled(self, weights: Floats) -> Profiles:
        """Sum the groups under each row of weights."""
        weights = np.where(weights > 1e-6, weights, 0).astype(np.float32)
        return Profiles(weights @ self.counts, weights @ self.exposures + np.float32(1e-9), weights @ self.sizes)

    def take_genes(self, genes: NDArray[np.bool_] | NDArray[np.intp]) -> Profiles:
        """Keep some genes."""
        return Profiles(self.counts[:, genes], self.exposures, self.sizes)

    @cached_property
    def levels(self) -> Floats:
        """Each gene's expression, such that an ordinary gene has about one."""
        return self.counts / self.exposures

    @cached_property
    def logs(self) -> Floats:
        """`log1p` of the levels."""
        return np.log1p(self.levels)

    @cached_property
    def log_noise(self) -> Floats:
        """What counting noise adds to each group's squared distance in `logs`."""
        return (self.levels / self.exposures / (self.levels + 1) ** 2).sum(axis=1)

    @cached_property
    def say(self) -> Floats:
        """How far each group may set a standard for the others, from 0 to 1."""
        return self.sizes / (self.sizes + np.float32(FEW_CELLS))

    @cached_property
    def prominence(self) -> Floats:
        """From 0 to 1: how near each level comes to the highest that its gene surely reaches in any group."""
        peaks = ((self.counts - 2 * np.sqrt(self.counts)) / self.exposures).max(axis=0).clip(0)
        return np.cbrt(np.minimum((self.levels + 1e-6) / (PEAK_SHARE * peaks + 1e-6), 1))

    @cached_property
    def on(self) -> Floats:
        """How far each gene is on, from 0 to 1. The other groups can lower this, but never raise it."""
        return self.levels / (self.levels + HALF_ON) * self.prominence**2

    def distances(self) -> Floats:
        """Return one minus the correlation between the groups' profiles, as it would be without counting noise."""
        halved = Profiles(self.counts, 2 * self.exposures, self.sizes)  # which mutes the noisiest genes
        logs = halved.logs - halved.logs.mean(axis=1, keepdims=True)
        gram = logs @ logs.T
        lengths = np.sqrt(np.maximum(np.diag(gram) - halved.log_noise, 0.1 * np.diag(gram)) + 1e-12)
        return (1 - gram / np.outer(lengths, lengths)).clip(0) * (1 - np.eye(len(gram), dtype=np.float32))


@dataclass(frozen=True)
class Populations(Profiles):
    """Profiles on the genes of the fit, with what all of the sample's genes say about their likeness."""

    members: NDArray[np.intp]
    """Each cell's population."""
    apart: Floats
    """Populations by populations: their `distances`."""

    @classmethod
    def of_cells(cls, cells: Expression, columns: NDArray[np.intp], members: NDArray[np.intp]) -> Populations:
        """Sum effective counts."""
        whole = Profiles.of(cells, members, members.max() + 1)
        return cls(whole.counts[:, columns], whole.exposures, whole.sizes, members, whole.distances())

    def cells_within(self, distance: float) -> Floats:
        """Return populations by populations: how many cells of the second count as lying near the first."""
        return np.exp(-np.minimum(self.apart / distance, 50)) * self.sizes
