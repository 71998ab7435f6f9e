"""Whether a deconvolution's errors and reliabilities foretell how two halves of the same counts agree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import anndata as ad
import numpy as np
from scipy.stats import norm

from benchmarks.common import UNKNOWN, Column, labelled, read, thinned
from benchmarks.scores import correlations
from benchmarks.suites import deconvolution
from benchmarks.suites.mixtures import POOLED, reference_for

LEVEL = 0.9
DEPTHS = {"full depth": 1.0, "3% depth": 0.03}
COLUMNS = {depth: Column(depth, {"agreement": None, "coverage": LEVEL, "reliability_gap": 0.1}) for depth in DEPTHS}
SMALLEST = 0.01  # shares below this in both halves would fall in any interval


@dataclass(frozen=True)
class Task:
    """A method deconvolves each half on its own."""

    setting: str
    name: str
    halves: tuple[deconvolution.Task, ...]

    def score(self, estimates: Sequence[deconvolution.Estimate]) -> dict[str, float]:
        """Compare the halves' named types. A method with no errors or reliabilities gets only the agreement."""
        first, second = estimates
        types = first.proportions.columns.intersection(second.proportions.columns).drop(UNKNOWN, errors="ignore")
        a, b = (half.proportions[types].to_numpy() for half in estimates)
        agreement = np.diag(correlations(a, b))
        scores = {"agreement": float(agreement.mean())}
        if first.errors is not None:
            margin = norm.ppf((1 + LEVEL) / 2) * np.hypot(*(half.errors[types].to_numpy() for half in estimates))
            scores["coverage"] = float((np.abs(a - b) <= margin)[np.maximum(a, b) >= SMALLEST].mean())
        if first.reliability is not None:
            foretold = (first.reliability[types] + second.reliability[types]).to_numpy() / 2
            scores["reliability_gap"] = float(np.abs(foretold - agreement).mean())
        return scores


def _slides(data: Path | str) -> Iterator[tuple[str, ad.AnnData, ad.AnnData]]:
    for name in POOLED:
        yield name, read(data, f"spots/{name}"), reference_for(data, name)
    yield "pdac_a", read(data, "tissue/pdac_a"), labelled(read(data, "tissue/pdac_a_ref"), "cell_type")


def tasks(data: Path | str, seed: int = 0) -> Iterator[Task]:
    """Yield a task for each slide and depth. The seed thins and splits the counts."""
    for name, spots, reference in _slides(data):
        for setting, depth in DEPTHS.items():
            rng = np.random.default_rng(seed)
            second = thinned(spots, depth, rng)
            first = thinned(second, 0.5, rng)
            second.X = second.X - first.X
            halves = (deconvolution.Task.of(setting, name, half, seed, reference=reference) for half in (first, second))
            yield Task(setting, name, tuple(halves))
