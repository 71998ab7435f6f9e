"""The one convergence loop. A solver is an endless iterator of states; this module decides when it has done."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cellfactor.kernels import TINY

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from numpy.typing import NDArray

    from cellfactor.kernels import Array, Device

# An extrapolated step may be refused and leave the loss as it was, so such fits are judged over several.
ACCELERATED_WINDOW = 5
_ROUNDING = 2e-7


class Factors(NamedTuple):
    """A pair with `X ≈ scores @ loadings.T`."""

    scores: Array
    loadings: Array


class State(NamedTuple):
    """The factors after an iteration, and their loss. All three stay on the device."""

    scores: Array
    loadings: Array
    loss: Array


@dataclass(frozen=True)
class Factorization:
    """A finished fit, with `X ≈ scores @ loadings.T`."""

    scores: NDArray[np.float32]
    """Rows of `X` by factors."""
    loadings: NDArray[np.float32]
    """Columns of `X` by factors."""
    loss_history: NDArray[np.float64]
    """The loss after each iteration."""
    n_iter: int
    """The number of iterations, over all starts."""
    converged: bool
    """Whether the fit stopped because the loss had settled."""
    dispersion: NDArray[np.float32] | None = None
    """For Gamma-Poisson noise, each column's `α` in the variance `m + α m²`."""


@dataclass(frozen=True)
class Stop:
    """When to stop: after `max_iter` iterations, or once an iteration changes the loss by less than `tol` of it."""

    max_iter: int
    tol: float
    progress: Callable[[], object] = lambda: None

    def __post_init__(self) -> None:
        if not isinstance(self.max_iter, int | np.integer) or self.max_iter < 1:
            raise ValueError(f"max_iter must be a whole number of at least 1, not {self.max_iter!r}.")
        if not self.tol >= 0:
            raise ValueError(f"tol must be zero or more, not {self.tol!r}.")


@dataclass
class Run:
    """A solver under way."""

    device: Device
    states: Iterator[State]
    window: int = 1
    """The iterations over which the change of the loss is averaged."""
    losses: list[float] = field(default_factory=list)
    converged: bool = False
    n_iter: int = 0
    state: State = field(init=False)

    def advance(self, stop: Stop) -> Run:
        """Iterate until `stop` says so."""
        self.converged = False
        end = len(self.losses) + stop.max_iter
        while len(self.losses) < end and not self.converged:
            # The device runs ahead by a batch; stopping at the same state keeps the result that of the CPU.
            batch = list(islice(self.states, min(self.device.sync_every, end - len(self.losses))))
            losses = self.device.to_host(self.device.xp.stack([state.loss for state in batch]))
            if not np.isfinite(losses).all():
                raise FloatingPointError("The loss overflowed float32. Scale the matrix or the weights down.")
            for self.state, loss in zip(batch, losses.tolist(), strict=True):
                self.losses.append(loss)
                self.n_iter += 1
                stop.progress()
                if len(self.losses) > self.window:
                    before = self.losses[-1 - self.window]
                    self.converged = abs(before - loss) < stop.tol * self.window * max(abs(before), 1e-30)
                if self.converged:
                    break
        return self

    def result(self) -> Factorization:
        """Bring the fit to the host."""
        scores, loadings = (np.ascontiguousarray(self.device.to_host(array)) for array in self.state[:2])
        return Factorization(scores, loadings, np.array(self.losses), self.n_iter, self.converged)


def best_of(runs: Iterable[Run], trial: Stop) -> Run:
    """Give each run a trial, and return the one with the lowest loss, charged with the iterations of all."""
    best, n_iter = None, 0
    for run in runs:
        n_iter += run.advance(trial).n_iter
        if best is None or run.losses[-1] < best.losses[-1]:
            best = run
    if best is None:
        raise ValueError("n_starts must be at least 1.")
    best.n_iter = n_iter
    return best


def repeated(step: Callable[[Factors], tuple[State, Factors]], start: Factors) -> Iterator[State]:
    """Iterate a step, which returns a state and the point from which to step next."""
    while True:
        state, start = step(start)
        yield state


def accelerated(
    device: Device,
    step: Callable[[Factors], tuple[State, Factors]],
    start: Factors,
    extrapolate: Callable[[Array, Array, Array], Array],
) -> Iterator[State]:
    """Iterate a step with Nesterov's momentum. A step that raises the loss is refused, and the momentum dropped."""
    best, safe = step(start)
    point, rest = safe, device.floats(0)
    age = rest
    while True:
        yield best
        state, following = step(point)
        # Near the optimum the loss is lost in rounding, and refusing on that noise would stall the fit.
        excess = (state.loss - best.loss) / (abs(best.loss) + TINY)
        better, level = (excess <= _ROUNDING) | (age == 0), excess <= 100 * _ROUNDING
        state = state._replace(loss=device.choose(level, device.xp.minimum(state.loss, best.loss), state.loss))
        best = State(*(device.choose(better, new, old) for new, old in zip(state, best, strict=True)))
        following = Factors(*(device.choose(better, new, old) for new, old in zip(following, safe, strict=True)))
        age = device.choose(better, age + 1, rest)
        momentum = age / (age + 2)
        point = Factors(*(extrapolate(new, old, momentum) for new, old in zip(following, safe, strict=True)))
        safe = following
