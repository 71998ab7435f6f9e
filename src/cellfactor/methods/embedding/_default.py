"""The default embedding: a Gamma-Poisson factorization whose prior pulls each cell towards its neighbours."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor._names import numbered_factors
from cellfactor.geometry import (
    adaptive_weights,
    align_batches,
    draw_sketch,
    excess_variation,
    neighbor_count,
    neighborhoods,
    top_genes,
    unit_rows,
)
from cellfactor.kernels import TINY, nearest
from cellfactor.methods import History, by_gene
from cellfactor.methods.embedding._model import Embedding, EmbeddingModel, EmbeddingSettings
from cellfactor.solvers import (
    Batches,
    Counts,
    Factors,
    Graph,
    LeastSquares,
    Stop,
    check_rank,
    chi_squares,
    make_start,
    with_dispersion,
)

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import NDArray

    from cellfactor.geometry import Floats, Neighborhoods
    from cellfactor.kernels import Matrix
    from cellfactor.methods import Sample

_USUAL_RANK = 30
_SKETCHES = 4  # fine structure takes more cells to learn than types do
_WARM_UP = 25
_BLEND = 0.2
_POWER = 0.6  # near the root, which evens out noise; a little above it, clusters hold together better


@dataclass(frozen=True, kw_only=True)
class GammaPoissonModel(EmbeddingModel):
    """Loadings that sum to one, and landmark cells that new ones are pulled towards."""

    dispersion: Floats = by_gene()
    """`α` in the variance `m + α m²`."""
    means: Floats = by_gene()
    spreads: Floats = by_gene()
    axes: Floats = by_gene()
    """With `means` and `spreads`, the PCA that the landmarks lie in."""
    worth: Floats
    """How much a count of each factor tells."""
    mean_shares: Floats
    prior_counts: np.float32
    """The pull of a cell's neighbours."""
    landmarks: Floats
    """Cells by principal components."""
    landmark_shares: Floats
    """Those cells by factors."""

    @classmethod
    def fit(
        cls,
        sample: Sample,
        rank: int | None,
        settings: EmbeddingSettings,
        rng: np.random.Generator,
        progress: Callable[[], object],
    ) -> Embedding:
        cells, chosen = sample.expression, np.ones(len(sample.batches), bool)
        if sample.connectivities is None:
            chosen = draw_sketch(cells, rng, scale=_SKETCHES)
        sketch = sample.take_rows(chosen)
        sketch = replace(sketch, expression=sketch.expression.persisted())
        columns = top_genes(excess_variation(sketch.expression.counts), cells.genes, settings.n_top_genes, sample.mask)
        sketch = sketch.expressing(columns)
        shape = (len(sketch.batches), len(columns))
        rank = min(_USUAL_RANK, math.isqrt(min(shape))) if rank is None else rank
        check_rank(rank, shape, ("cells", "genes"))
        settings, stop = (
            replace(settings, n_neighbors=neighbor_count(settings.n_neighbors, shape[0])),
            settings.stop(progress),
        )
        learned = cls._learn(sketch, columns, rank, settings, rng, stop)
        if chosen.all():
            return learned
        placed = learned.model.project(replace(sample, is_batched=bool(sample.batches.any())), rng, stop)
        assert isinstance(placed, Embedding)
        return replace(placed, history=learned.history)

    @classmethod
    def _learn(
        cls,
        sample: Sample,
        columns: NDArray[np.intp],
        rank: int,
        settings: EmbeddingSettings,
        rng: np.random.Generator,
        stop: Stop,
    ) -> Embedding:
        """Fit cells that are few enough to keep as landmarks for placing others."""
        cells, batches, links = sample.expression, sample.batches, sample.connectivities
        counts = cells.counts.take_columns(columns).persist()
        device, xp = counts.device, counts.xp
        neighbors = neighborhoods(cells.logged(columns), batches, links, settings.n_neighbors, rng)
        graph = Graph.between_rows(neighbors.transitions, device)

        def solver_for(matrix: Matrix, weights: Any) -> Counts:
            # The prior is worth a fixed share of a typical cell's information, whatever the data's depth or size.
            strength = settings.graph_weight * float(np.median(device.to_host(counts.dot(weights[:, None]))))
            return Counts(
                matrix, batches=Batches(matrix, batches) if batches.any() else None, graph=graph, graph_weight=strength
            )

        # Poisson noise on down-weighted genes is close to the model, and its iterations cost a fraction as much.
        excess, totals = chi_squares(counts)
        weights = (xp.maximum(excess, 1) ** -0.35).astype(np.float32)
        damped = counts.scale_columns(weights).persist()
        warm_up = solver_for(damped, weights).run(_start(damped, neighbors, rank, rng))
        scores, loadings, _ = warm_up.advance(replace(stop, max_iter=_WARM_UP)).state
        sizes = (loadings / weights[:, None]).sum(axis=0)
        start = Factors(scores * sizes, loadings / weights[:, None] / sizes)

        dispersion = with_dispersion(solver_for(counts, weights), start).dispersion
        # What a count of each gene tells, in a cell that has three times the gene's mean.
        worth = (1 / (1 + 3 * dispersion * totals / counts.shape[0])).astype(np.float32)
        solver = replace(solver_for(counts, worth), dispersion=dispersion)
        run = solver.run(start).advance(stop)
        result = run.result()

        loadings = result.loadings
        if solver.batches is not None:
            loadings = loadings * device.to_host(solver.batches.mean_effects(run.state))[:, None]
        sizes = loadings.sum(axis=0)
        order = np.argsort(-result.scores.sum(axis=0) * sizes)
        usages, loadings = (result.scores * sizes)[:, order], (loadings / sizes)[:, order]
        worth_of_factors = device.to_host(worth) @ loadings
        model = cls(
            settings=settings,
            factors=numbered_factors(rank),
            genes=cells.genes[columns].to_numpy(),
            loadings=loadings,
            dispersion=device.to_host(dispersion),
            means=neighbors.means,
            spreads=neighbors.spreads,
            axes=neighbors.axes,
            worth=worth_of_factors,
            mean_shares=_shares(usages * worth_of_factors).mean(axis=0),
            prior_counts=np.float32(solver.graph_weight),
            landmarks=neighbors.aligned,
            landmark_shares=_shares(usages),
        )
        return model.embedding(cells, model._coordinates(usages, batches), usages, History.of(result, warm_up.n_iter))

    def project(self, sample: Sample, rng: np.random.Generator, stop: Stop) -> Embedding:
        """Pull each cell towards its nearest landmarks, to which any batches are aligned first."""
        columns = self.columns(sample.expression)
        sample = sample.expressing(columns)
        cells, batches = sample.expression, sample.batches if sample.is_batched else None
        counts = cells.counts.take_columns(columns).persist()
        device, landmarks = counts.device, self.landmarks
        duals = np.linalg.pinv(self.axes, 1e-3).T / self.spreads[:, None]
        points = device.to_host(cells.logged(columns).dot(device.floats(duals))) - self.means @ duals
        if batches is not None:
            joint = align_batches(np.vstack([landmarks, points]), np.append(np.zeros(len(landmarks), int), batches + 1))
            landmarks, points = joint[: len(landmarks)], joint[len(landmarks) :]
        count = min(self.settings.n_neighbors, len(landmarks))
        places, distances = nearest(
            device, device.floats(unit_rows(points)), device.floats(unit_rows(landmarks)), count
        )

        sizes = self.loadings.sum(axis=0) + TINY  # under one where genes are missing
        roots, weights = np.sqrt(_shares(self.landmark_shares * sizes)), _shares(adaptive_weights(distances))
        targets = device.floats(sum(weights[:, [at]] * roots[places[:, at]] for at in range(count)))
        solver = Counts(
            counts,
            dispersion=device.floats(self.dispersion),
            batches=None if batches is None else Batches(counts, batches),
            targets=targets,
            graph_weight=float(self.prior_counts * sizes.mean()),
            n_fixed=len(sizes),
        )
        start = Factors(counts.row_sums()[:, None] * (targets * targets + 1e-4), device.floats(self.loadings / sizes))
        result = solver.run(start).advance(stop).result()
        usages = result.scores / sizes
        return self.embedding(cells, self._coordinates(usages, sample.batches), usages, History.of(result))

    def _coordinates(self, usages: Floats, batches: NDArray[np.intp]) -> Floats:
        """Take each share over its mean, so that a rare program counts like a common one."""
        points = (_shares(usages * self.worth) / (self.mean_shares + 1e-4)) ** _POWER
        centre = points.mean(axis=0)
        return (align_batches(points - centre, batches) + centre).clip(0) if batches.any() else points


def _start(counts: Matrix, neighbors: Neighborhoods, rank: int, rng: np.random.Generator) -> Factors:
    """Take shares from least squares on the scaled logs, where small programs stand out, and loadings from them."""
    scaled = neighbors.matrix
    scores, loadings, _ = LeastSquares(scaled).run(make_start(scaled, rank, "nndsvd", rng)).advance(Stop(8, 0)).state
    shares = _shares(scores * loadings.sum(axis=0))
    loadings = counts.tdot(shares * shares) + 1e-3
    return Factors(
        counts.row_sums()[:, None] * ((1 - _BLEND) * shares + _BLEND / rank), loadings / loadings.sum(axis=0)
    )


def _shares(usages: Any) -> Any:
    return usages / (usages.sum(axis=1, keepdims=True) + TINY)
