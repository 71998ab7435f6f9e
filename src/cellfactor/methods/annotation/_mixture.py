"""From populations to single cells: a Gaussian for each named type, which the populations' names hold in place."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import Alignment, group_means
from cellfactor.kernels import CPU
from cellfactor.methods import History
from cellfactor.methods.annotation._discriminant import TEMPER, Linear, corrected, gaussian_classes, normalize_logits
from cellfactor.solvers import Factors, Run, State, repeated

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.methods.annotation._naming import Naming
    from cellfactor.methods.annotation._populations import Populations
    from cellfactor.solvers import Stop

STRAYS = 0.02  # the prior of a type in a population that has another name
GUESSED_CELLS = 15.0  # what all of a type's unlabelled cells weigh beside its labelled ones, as their errors are shared
POPULATION_SHARE = 0.2  # of a cell's probabilities that come from its population, for where types are not Gaussian


@dataclass(frozen=True)
class Mixture:
    """Two linear classifiers of points: into the classes, which are the types present, and into the populations."""

    types: NDArray[np.intp]
    """The type of each class."""
    naming: Floats
    """Classes by types. A class shares its probability among the names that its populations could not choose from."""
    classes: Linear
    populations: Linear
    names: Naming
    shifts: Floats
    """Batches by axes: what is taken off the points before `classes`."""
    history: History

    @classmethod
    def fit(
        cls,
        points: Floats,
        signal: Floats,
        batches: NDArray[np.intp],
        labels: NDArray[np.intp],
        populations: Populations,
        names: Naming,
        stop: Stop,
    ) -> Mixture:
        """Learn from the labelled cells and those of named populations."""
        members, n_types = populations.members, names.shares.shape[1]
        calls = np.where(names.unknown > 0.5, -1, names.shares.argmax(axis=1))
        types = np.setdiff1d(np.append(calls, labels), -1)
        rows, own = (calls[members] >= 0) | (labels >= 0), np.eye(n_types, dtype=np.float32)[types]
        weights = (calls == types[:, None]) * populations.sizes
        naming = normalize_logits(weights @ names.evidence / (weights.sum(axis=1, keepdims=True) + 1e-9))[0]
        # Its kin may have given a class another name than its own genes would, which then ties with it.
        naming = np.where(naming > 0.01, np.minimum(naming, (naming * own).sum(axis=1, keepdims=True)), 0) + 0.01 * own
        naming = np.where(np.isin(types, labels)[:, None], own, naming / naming.sum(axis=1, keepdims=True))

        each = gaussian_classes(points, np.eye(len(calls), dtype=np.float32)[members], signal)[0]
        each = Linear(TEMPER * each.weights, TEMPER * each.offsets + np.log(populations.sizes))
        examples, prior = labels[rows, None] == types, names.shares[:, types][members[rows]]
        shifts = np.zeros((1, points.shape[1]), np.float32)
        if batches.any():
            alignment = Alignment.of(points, batches)
            # A batch that shares no contrast with another may be sorted cells, and keeps a shift of zero.
            shifts = group_means(alignment.shifts(points)[alignment.members], batches)
        if not len(types):
            none = Linear(each.weights[:, :0], each.offsets[:0])
            stop.progress()
            return cls(types, naming, none, each, names, shifts, History(np.zeros(1), 1, True))
        classes, shifts, history = _fit_classes(points[rows], signal, batches[rows], shifts, examples, prior, stop)
        return cls(types, naming.astype(np.float32), classes, each, names, shifts, history)

    def predict(
        self, points: Floats, batches: NDArray[np.intp], second: Floats | None, trust: Floats
    ) -> tuple[Floats, NDArray[np.intp]]:
        """Return cells by types and Unknown, and each cell's population.

        `second` is another classifier's cells by types, and `trust` how far it stands in for each class.
        """
        near = normalize_logits(self.populations(points))[0]
        shares, unknown = near @ self.names.shares, near @ self.names.unknown[:, None]
        if len(self.types):
            classes = normalize_logits(self.classes(points - self.shifts[batches]))[0]
            own = classes @ (self.naming * (1 - trust[:, None]))
            if second is not None:
                own += classes @ trust[:, None] * second
            weight = near @ np.where(self.names.unknown > 0.5, 0, 1 - POPULATION_SHARE).astype(np.float32)[:, None]
            shares += weight * (own - shares)
        return np.column_stack([shares * (1 - unknown), unknown]), near.argmax(axis=1)


def _fit_classes(
    points: Floats,
    signal: Floats,
    batches: NDArray[np.intp],
    shifts: Floats,
    examples: NDArray[np.bool_],
    prior: Floats,
    stop: Stop,
) -> tuple[Linear, Floats, History]:
    """Take turns at sharing the cells among the classes, and at placing the classes and the batches."""
    labelled = np.any(examples, axis=1, keepdims=True)
    fixed = np.where(labelled, np.where(examples, 0, -1e4), np.log(prior + STRAYS)).astype(np.float32)
    start = np.where(labelled, examples, (prior + 1e-6) / (prior + 1e-6).sum(axis=1, keepdims=True)).astype(np.float32)

    def place(shares: Floats, shifts: Floats) -> tuple[Linear, Floats]:
        guessed = np.minimum(1, GUESSED_CELLS / (~labelled[:, 0] @ shares + 1e-6))
        # A class that is placed by its few labelled cells would lose its others to one that has none.
        weights = shares * np.where(labelled | ~examples.any(axis=0).all(), 1, guessed)
        gaussians, means = gaussian_classes(points - shifts[batches], weights, signal)
        if len(shifts) > 1:
            present, groups = np.unique(batches, return_inverse=True)
            shifts = shifts.copy()
            shifts[present] = group_means(points - shares @ means, groups) * shifts[present].any(axis=1, keepdims=True)
            gaussians = gaussian_classes(points - shifts[batches], weights, signal)[0]
        return gaussians, shifts

    def step(point: Factors) -> tuple[State, Factors]:
        gaussians, shifts = place(*point)
        shares = normalize_logits(TEMPER * gaussians(points - shifts[batches]) + fixed)[0]
        # The loop watches for a settled loss; this one settles as the shares stop moving.
        loss = len(points) + np.abs(shares - point.scores).sum(dtype=np.float64)
        return State(shares, shifts, loss), Factors(shares, shifts)

    run = Run(CPU, repeated(step, Factors(start, shifts))).advance(stop)
    gaussians, shifts = place(*run.state[:2])
    gaussians = Linear(gaussians.weights, gaussians.offsets + np.log(run.state.scores.sum(axis=0) + 1e-3))
    known = labelled[:, 0]
    return corrected(gaussians, (points - shifts[batches])[known], examples[known]), shifts, History.of(run.result())
