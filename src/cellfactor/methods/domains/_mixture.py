"""A Gaussian mixture whose parts share one covariance."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from cellfactor.geometry import bisecting_kmeans
from cellfactor.kernels import CPU, TINY
from cellfactor.methods import History
from cellfactor.methods.domains._pooling import fixed_draws
from cellfactor.solvers import Run, State, Stop

if TYPE_CHECKING:
    from collections.abc import Iterator

    from numpy.typing import NDArray

    from cellfactor.geometry import Floats

RIDGE = 0.02  # of the mean variance, added to each axis's
GAIN = 0.03  # of all that domains explain: what one more must add beyond chance, where their number is not given
DISTINCT = 5.0  # standard deviations between two domains, from which they are kept apart however small
AS_GOOD = 0.005  # of the spread within domains: a start that leaves this much more has about a third of a say
MOST_DOMAINS = 24  # where their number is not given
NO_ITERATIONS = History(np.zeros(1), 0, True)
_STARTS, _FINISHED, _TRIAL = 10, 6, 6


@dataclass(frozen=True)
class Mixture:
    """Domains by axes, and the covariance around them."""

    centres: Floats
    covariance: Floats

    @classmethod
    def of(cls, points: Floats, scatter: Floats, memberships: Floats) -> Mixture:
        """Fit to memberships that are domains by points. `scatter` is the points' mean outer product."""
        sizes = memberships.sum(axis=1)[:, None] + 1e-6
        centres = memberships @ points / sizes
        within = scatter - centres.T @ (centres * sizes) / len(points)
        ridge = RIDGE * max(np.trace(within), 1e-3 * np.trace(scatter)) / len(within) + TINY
        return cls(centres, within + ridge * np.eye(len(within)))

    def discriminants(self, points: Floats) -> Floats:
        """Return domains by points: the log-likelihood, up to a term for each point."""
        slopes = np.linalg.solve(self.covariance, self.centres.T).T.astype(np.float32)
        return slopes @ points.T - (slopes * self.centres).sum(axis=1, keepdims=True) / 2

    def probabilities(self, points: Floats, noise: Floats) -> Floats:
        """Return points by domains: how likely each is to be the nearest, once this noise is taken out of the point."""
        values, gaps = self.discriminants(points).T, self.centres[:, None] - self.centres
        slopes = gaps @ np.linalg.inv(self.covariance)
        noises, squares = (slopes @ noise * slopes).sum(axis=2) + TINY, (slopes * gaps).sum(axis=2)
        # Where two domains differ by no more than noise makes them, a spot's side of the line tells nothing.
        real = (1 - noises / (squares + squares**2 / 4 + TINY)).clip(1e-4)
        best = values.argmax(axis=1)
        values -= values.max(axis=1, keepdims=True)
        # A logistic curve this steep is the normal distribution's, to within a hundredth.
        values *= (1.7 * np.sqrt(real / noises)).astype(np.float32)[best]
        odds = np.exp(values.clip(-50, out=values), out=values)
        odds /= odds.sum(axis=1, keepdims=True)
        return odds

    @property
    def gaps(self) -> Floats:
        """The squared distances between domains, in variances. A domain's from itself is infinite."""
        gaps = cdist(self.centres, self.centres, "mahalanobis", VI=np.linalg.inv(self.covariance)) ** 2
        return gaps + np.diag(np.full(len(gaps), np.inf))

    def nearest(self, points: Floats) -> NDArray[np.intp]:
        """Return each point's domain."""
        return self.discriminants(points).argmax(axis=0)

    def distances(self, points: Floats) -> Floats:
        """Return each point's squared distance from its domain, in variances."""
        whiten = np.linalg.inv(np.linalg.cholesky(self.covariance)).T.astype(np.float32)
        return (((points - self.centres[self.nearest(points)]) @ whiten) ** 2).sum(axis=1)


class Mixtures(NamedTuple):
    """Ways to cut the tissue that fit about as well, the best first, with their domains in the same order."""

    centres: Floats
    covariances: Floats
    weights: Floats

    @property
    def best(self) -> Mixture:
        """The first."""
        return Mixture(self.centres[0], self.covariances[0])

    def probabilities(self, points: Floats, noise: Floats) -> Floats:
        """Average theirs, so that a border which could as well lie elsewhere is not a sure one."""
        found = np.zeros((len(points), self.centres.shape[1]), np.float32)
        for centres, covariance, weight in zip(*self, strict=True):
            found += np.float32(weight) * Mixture(centres, covariance).probabilities(points, noise)
        return found


def fit_mixtures(points: Floats, unpooled: Floats, count: int | None, stop: Stop) -> tuple[Mixtures, History]:
    """Keep the better of several starts, which are the same for every seed and any order of the points."""
    if not points.shape[1]:
        return Mixtures(np.zeros((1, 1, 0), np.float32), np.zeros((1, 0, 0)), np.ones(1)), NO_ITERATIONS
    scatter, trial = _scatter(points), Stop(min(_TRIAL, stop.max_iter), stop.tol, stop.progress)
    starts = []
    if count is None:
        starts = [_merged(points, unpooled, trial)]
        count = len(starts[0])
    rng, ordered = fixed_draws(), points[np.argsort(np.abs(points[:, 0]), kind="stable")]
    starts += [_members(_kmeans(points, ordered, count, rng), count) for _ in range(_STARTS)]
    runs = sorted((Run(CPU, _steps(points, scatter, start)).advance(trial) for start in starts), key=_loss)
    runs = sorted((run.advance(stop) for run in runs[:_FINISHED]), key=_loss)
    weights = np.exp((1 - np.array([_loss(run) for run in runs]) / _loss(runs[0])) / AS_GOOD)
    weights, mixtures = weights[weights > 0.05], []
    for run in runs[: len(weights)]:
        order = linear_sum_assignment(runs[0].state.scores @ run.state.scores.T, maximize=True)[1]
        mixtures.append(astuple(Mixture.of(points, scatter, run.state.scores[order])))
    centres, covariances = map(np.array, zip(*mixtures, strict=True))
    return Mixtures(centres, covariances, weights / weights.sum()), History.of(runs[0].result())


def _loss(run: Run) -> float:
    return run.losses[-1]


def _scatter(points: Floats) -> Floats:
    return points.T.astype(np.float64) @ points / len(points)


def _members(labels: NDArray[np.intp], count: int) -> Floats:
    return (np.arange(count)[:, None] == labels).astype(np.float32)


def _steps(points: Floats, scatter: Floats, memberships: Floats) -> Iterator[State]:
    """Alternate between the mixture and the memberships. The loss is a point's spread within its domain."""
    while True:
        mixture = Mixture.of(points, scatter, memberships)
        values = mixture.discriminants(points)
        values = (values - values.max(axis=0)).clip(-50)
        odds = np.exp(values)
        totals = odds.sum(axis=0)
        memberships = odds / totals
        entropy = np.log(totals).mean() - np.vdot(memberships, values) / len(points)
        volume = np.linalg.slogdet(mixture.covariance)[1] / 2
        yield State(memberships, mixture.centres, np.exp((volume - entropy) / len(scatter)))


def _kmeans(points: Floats, ordered: Floats, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Take a few rounds from centres that are drawn far apart (Arthur and Vassilvitskii 2007)."""
    centres, squares, lengths = [], np.full(len(points), 1e9), (ordered * ordered).sum(axis=1)
    for share in rng.random(count):
        sums = np.cumsum(squares + TINY)
        centres.append(centre := ordered[np.searchsorted(sums, share * sums[-1])])
        squares = np.minimum(squares, (lengths - 2 * ordered @ centre + centre @ centre).clip(0))
    means = np.array(centres)
    for _ in range(4):
        labels = (points @ means.T - (means * means).sum(axis=1) / 2).argmax(axis=1)
        members = _members(labels, count)
        means = members @ points / (members.sum(axis=1)[:, None] + 1e-6)
    return labels


def _merged(points: Floats, unpooled: Floats, stop: Stop) -> Floats:
    """Start from too many domains, merge them pair by pair, and keep the number after which little is gained.

    That is judged on the points before pooling, where the blurred border between two domains is no third one.
    """
    labels = bisecting_kmeans(points, int(np.clip(len(points) // 15, 2, MOST_DOMAINS)))
    scatter, raw_scatter = _scatter(points), _scatter(unpooled)
    memberships = Run(CPU, _steps(points, scatter, _members(labels, labels.max() + 1))).advance(stop).state.scores
    whole = np.linalg.slogdet(Mixture.of(unpooled, raw_scatter, np.ones((1, len(points)), np.float32)).covariance)[1]
    path, gains = [], []
    while True:
        raw, sizes = Mixture.of(unpooled, raw_scatter, memberships), memberships.sum(axis=1) + 1e-6
        path.append(memberships)
        gains.append(whole - np.linalg.slogdet(raw.covariance)[1])
        if len(sizes) <= 2 or (gaps := raw.gaps).min() > DISTINCT**2:
            break
        costs = gaps * np.outer(sizes, sizes) / (sizes[:, None] + sizes)
        pair = list(np.unravel_index(costs.argmin(), costs.shape))
        joined = np.vstack([np.delete(memberships, pair, axis=0), memberships[pair].sum(axis=0)])
        memberships = Run(CPU, _steps(points, scatter, joined)).advance(Stop(3, 0)).state.scores
    chance = (gains[0] - gains[min(4, len(gains) - 1)]) / 4  # the finest cuts follow noise
    return path[int(np.argmax(gains + (GAIN * max(gains) + chance) * np.arange(len(gains))))]
