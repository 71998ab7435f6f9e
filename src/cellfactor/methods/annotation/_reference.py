"""Sums up a reference: each type's profile, the genes that tell types apart, and how cells vary within a type."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import VARIANCE_FLOOR, fair_rows
from cellfactor.solvers import truncated_svd

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.methods import Reference

_GENES_A_TYPE = 50
_CELLS_A_TYPE = 1000
_NUISANCE_DIRECTIONS = 18


@dataclass(frozen=True)
class Profiles:
    """Log-normalised values by gene (rows) and type (columns)."""

    types: NDArray[np.intp]
    means: Floats
    squares: Floats
    informative: NDArray[np.bool_]
    nuisance: Floats
    """Genes by directions, scaled so that `I - N Nᵀ` evens out the variation within types."""

    def spreads(self, mix: Floats) -> Floats:
        """Return each gene's spread in a sample with this mix of types."""
        return np.sqrt(np.maximum(self.squares @ mix - (self.means @ mix) ** 2, 0) + VARIANCE_FLOOR)

    def take(self, genes: NDArray[np.intp]) -> Profiles:
        """Keep some genes."""
        arrays = {name: getattr(self, name)[genes] for name in ("means", "squares", "informative", "nuisance")}
        return replace(self, **arrays)


def profile_reference(reference: Reference, usable: NDArray[np.bool_], rng: np.random.Generator) -> Profiles:
    """Profile the reference on the query's genes, of which only the usable ones can be informative."""
    types, labels = np.unique(reference.labels, return_inverse=True)
    keep = fair_rows(labels, _CELLS_A_TYPE, rng)
    cells, labels = reference.expression.take_rows(keep), labels[keep]
    device = cells.counts.device
    logged = cells.logged(reference.columns).persist()
    members = (labels[:, None] == np.arange(len(types))).astype(np.float32)
    averages = device.floats(members / members.sum(axis=0))
    means, squares = (device.to_host(side.tdot(averages)) for side in (logged, logged.map_values(device.xp.square)))

    # In the order of their names, so that the query's own order has no effect.
    candidates = np.flatnonzero(usable & (reference.columns >= 0))
    candidates = candidates[np.argsort(reference.columns[candidates])]
    genes = candidates[_telling_genes(means[candidates], (squares - means**2)[candidates].mean(axis=1))]
    informative = np.isin(np.arange(len(means)), genes)
    profiles = Profiles(types, means, squares, informative, np.zeros((len(means), 0), np.float32))

    mix = members.mean(axis=0)
    spreads = profiles.spreads(mix)[genes]
    scaled = logged.take_columns(genes).scale_columns(1 / spreads).persist()
    rank = min(_NUISANCE_DIRECTIONS, len(genes))
    scores, axes = map(device.to_host, truncated_svd(scaled, rank, rng, groups=device.floats(members)))
    variances = (scores**2).mean(axis=0)
    noise = np.mean(np.maximum((squares - means**2)[genes] @ mix, 0) / spreads**2)
    nuisance = np.zeros((len(means), rank), np.float32)
    nuisance[genes] = axes * np.sqrt(variances / (variances + noise + 1e-6))
    return replace(profiles, nuisance=nuisance)


def _telling_genes(means: Floats, variances: Floats) -> NDArray[np.bool_]:
    """Pick the genes that are highest in each type, against the other types at large and against the closest one."""
    scaled = np.ascontiguousarray((means / np.sqrt(np.maximum(variances, 0) + VARIANCE_FLOOR / 2)[:, None]).T)
    gram = scaled @ scaled.T
    distances = np.diag(gram) - 2 * gram + np.diag(np.full(len(gram), np.inf))
    others = (scaled.sum(axis=0) - scaled) / max(len(scaled) - 1, 1)
    chosen, count = np.zeros(len(means), bool), min(_GENES_A_TYPE, len(means))
    for contrast in (scaled - others, scaled - scaled[distances.argmin(axis=1)])[: len(scaled)]:
        chosen[np.argpartition(-contrast, count - 1, axis=1)[:, :count]] = True
    return chosen
