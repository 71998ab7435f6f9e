"""Types within types."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats

CLEAR = 0.75  # of its parent's probability that a subtype needs to be the call


@dataclass(frozen=True)
class Hierarchy:
    """A forest of types. Without parents, each type is a tree of its own."""

    names: list[str]
    parents: NDArray[np.intp]
    """Each type's parent, or -1."""

    @cached_property
    def below(self) -> NDArray[np.bool_]:
        """Types by types: whether the second descends from the first."""
        below, types, above = np.zeros((len(self.names),) * 2, bool), np.arange(len(self.names)), self.parents
        while (above >= 0).any():
            below[above[above >= 0], types[above >= 0]] = True
            above = np.where(above >= 0, self.parents[above], -1)
        return below

    @cached_property
    def within(self) -> NDArray[np.bool_]:
        """Like `below`, with each type itself."""
        return self.below | np.eye(len(self.names), dtype=bool)

    @cached_property
    def is_parent(self) -> NDArray[np.bool_]:
        """Whether each type has subtypes."""
        return np.any(self.below, axis=1)

    @property
    def finest(self) -> list[str]:
        """The names of the types that have none."""
        return [name for name, is_parent in zip(self.names, self.is_parent, strict=True) if not is_parent]

    @cached_property
    def spread(self) -> Floats:
        """Types by finest types: an equal share for each of a type's own."""
        leaves = self.within[:, ~self.is_parent]
        return (leaves / leaves.sum(axis=1, keepdims=True)).astype(np.float32)

    def with_nested_lists(self, markers: Floats, n_absent: Floats) -> Hierarchy:
        """Make a type the parent of others if at least two list all of its markers, and half as many more."""
        listed = (markers > 0).astype(np.float32)
        lengths, parents = (listed.sum(axis=0) + n_absent)[:, None], self.parents.copy()
        holds = (listed.T @ listed == lengths) & (1.5 * lengths <= lengths.T) & (lengths > 0)
        holds &= (holds.sum(axis=1, keepdims=True) > 1) & ~self.is_parent & (parents < 0) & ~self.below.T
        children = holds.any(axis=0)
        parents[children] = np.where(holds, lengths, 0).argmax(axis=0)[children]
        return replace(self, parents=parents)

    def nearest(self, chosen: NDArray[np.bool_]) -> NDArray[np.intp]:
        """Return each type if it is chosen, or else its closest ancestor that is, or -1."""
        found = np.arange(len(self.names))
        while (lost := (found >= 0) & ~chosen[found]).any():
            found[lost] = self.parents[found[lost]]
        return found

    def call(self, probabilities: Floats) -> tuple[NDArray[np.intp], Floats]:
        """Given rows by types and Unknown, return each row's call, -1 being Unknown, and its probability."""
        totals = self.totals(probabilities)
        calls = np.where(np.append(self.parents, -1) < 0, totals, -1).argmax(axis=1)
        for parent in np.argsort(self.below.sum(axis=0), kind="stable"):
            rows, children = np.flatnonzero(calls == parent), np.flatnonzero(self.parents == parent)
            if len(children):
                best = children[totals[np.ix_(rows, children)].argmax(axis=1)]
                calls[rows] = np.where(totals[rows, best] >= CLEAR * totals[rows, parent], best, parent)
        return np.where(calls < len(self.names), calls, -1), totals[np.arange(len(calls)), calls]

    def totals(self, probabilities: Floats) -> Floats:
        """Add to each type the probabilities of its subtypes."""
        if not self.is_parent.any():
            return probabilities
        return np.column_stack([probabilities[:, :-1] @ self.within.T.astype(np.float32), probabilities[:, -1]])
