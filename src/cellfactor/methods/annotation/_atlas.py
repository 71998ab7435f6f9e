"""What is kept of labelled cells: each class's profile, and a classifier for cells of the same platform."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import group_means
from cellfactor.methods.annotation._cells import linear_scores
from cellfactor.methods.annotation._discriminant import normalize_logits
from cellfactor.methods.annotation._naming import Match
from cellfactor.methods.annotation._populations import Profiles
from cellfactor.methods.annotation._profiles import compare_profiles

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Expression, Floats
    from cellfactor.methods.annotation._cells import Embedded
    from cellfactor.methods.annotation._discriminant import Linear
    from cellfactor.methods.annotation._populations import Populations

TOLERANCE = 0.75  # of its class's own genes that a population keeps, unless the labelled cells' own keep less
SHIFT = 1.0  # times the spread between classes: a sample this far from the atlas trusts its classifier by half


@dataclass(frozen=True)
class Atlas:
    """Classes of labelled cells, on the genes of a model."""

    has: NDArray[np.bool_]
    """Which genes those cells were measured on."""
    counts: Floats
    """Genes by classes. With `exposures` and `sizes`, their `Profiles`."""
    weights: Floats
    """Genes by classes. With `offsets`, each class's log-odds as a function of `unit_logs` at `depth`."""
    offsets: Floats
    depth: float
    """Zero where there were too few cells for a classifier."""
    exposures: Floats
    sizes: Floats
    naming: Floats
    """Classes by types: the probability of each name."""
    signal: float
    """The share of the differences between the classes that is not chance."""
    tolerance: float
    """How little of its class's own genes a population may keep."""

    @classmethod
    def of(
        cls,
        profiles: Profiles,
        has: NDArray[np.bool_],
        naming: Floats,
        classifier: tuple[Embedded, Linear] | None,
        signal: float = 1,
    ) -> Atlas:
        """Keep profiles and a classifier of the genes in `has`."""
        counts, weights = np.zeros((2, len(has), len(naming)), np.float32)
        counts[has], offsets, depth = profiles.counts.T, np.zeros(len(naming), np.float32), 0.0
        if classifier is not None:
            (weights[has], offsets), depth = classifier[0].on_genes(*classifier[1]), classifier[0].depth
        return cls(has, counts, weights, offsets, depth, profiles.exposures, profiles.sizes, naming, signal, TOLERANCE)

    @property
    def profiles(self) -> Profiles:
        """The classes on the genes that they were measured on."""
        return Profiles(self.counts[self.has].T, self.exposures, self.sizes)

    def take_genes(self, places: NDArray[np.intp]) -> Atlas:
        """Keep some genes. The classifier would read the others as zeros, so it goes if a class leans on them."""
        squares = (self.weights - self.weights.mean(axis=1, keepdims=True)) ** 2
        is_whole = (squares[places].sum(axis=0) >= 0.8 * squares.sum(axis=0)).all()
        return replace(
            self,
            depth=self.depth * float(is_whole),
            has=self.has[places],
            counts=self.counts[places],
            weights=self.weights[places],
        )

    def tolerating(self, own: Populations) -> Atlas:
        """Allow as much variety within a class as the labelled cells' `own` populations show, but for the odd 2%."""
        kept = compare_profiles(
            own, np.ones(own.counts.shape[1], bool), self.profiles, np.zeros(len(own.sizes), int)
        ).kept
        least = np.quantile(kept.clip(0, 1), 0.02, weights=own.sizes, method="inverted_cdf")
        return replace(self, tolerance=float(np.clip(least, 0.1, TOLERANCE)))

    def classify(self, cells: Expression, columns: NDArray[np.intp]) -> Floats:
        """Return each cell's probability of each class, were it of the same platform."""
        scores = linear_scores(cells, columns[self.has], self.depth, self.weights[self.has])
        return normalize_logits(scores + self.offsets)[0]

    def match(
        self, populations: Populations, batches: NDArray[np.intp], cells: Expression, columns: NDArray[np.intp]
    ) -> tuple[Match, float]:
        """Match the populations of these cells. Say too how far the classifier applies to them, from 0 to 1."""
        comparison = compare_profiles(populations, self.has, self.profiles, batches, self.signal**2)
        shares, trust = comparison.shares, 0.0
        if self.depth:
            classes = self.classify(cells, columns)
            found = Profiles.of(cells, classes.argmax(axis=1), len(self.sizes)).take_genes(columns[self.has])
            trust = self.signal / (1 + (self._shift(found) / SHIFT) ** 4)
            votes = group_means(classes, populations.members)
            shares = normalize_logits((1 - trust) * np.log(shares + 1e-4) + trust * np.log(votes + 1e-4))[0]
        return Match(
            shares @ self.naming, comparison.named(populations, self.tolerance), np.any(self.naming, axis=0)
        ), trust

    def _shift(self, found: Profiles) -> float:
        """Measure how far the cells put in each class lie from it, in units of the spread between classes."""
        known = self.profiles
        gaps = ((found.logs - known.logs) ** 2).sum(axis=1) - 2 * (found.log_noise + known.log_noise)
        spreads = ((known.logs - known.logs.mean(axis=0)) ** 2).sum(axis=1) - known.log_noise
        shift = np.average(gaps, weights=found.sizes * known.sizes / (found.sizes + known.sizes))
        return min(float(max(shift, 0) / max(np.average(spreads, weights=known.say), 1e-6)), 100)
