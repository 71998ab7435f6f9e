"""The default embedding: a Gamma-Poisson factorization whose prior pulls each cell towards its neighbours."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from cellfactor._names import numbered_factors
from cellfactor.geometry import (
    SKETCH_SIZE,
    Alignment,
    NewBatches,
    adaptive_weights,
    draw_sketch,
    excess_variation,
    neighbor_count,
    neighbor_links,
    pca,
    row_shares,
    shared_variation,
    shares_of,
    top_genes,
    unit_rows,
)
from cellfactor.kernels import TINY, nearest
from cellfactor.methods import History, by_gene
from cellfactor.methods.embedding._batches import Correction
from cellfactor.methods.embedding._coordinates import POWER, coordinates_of, is_long_path, widening_power
from cellfactor.methods.embedding._model import ConsensusSettings, Embedding, EmbeddingModel
from cellfactor.methods.embedding._programs import are_activities, other_genes
from cellfactor.methods.embedding._warm_up import warm_up
from cellfactor.solvers import (
    Batches,
    Counts,
    Factors,
    Graph,
    Stop,
    check_rank,
    chi_squares,
    place_rows,
    with_dispersion,
)

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.kernels import Matrix
    from cellfactor.methods import Sample, Settings

GRAPH_WEIGHT = 0.25
_USUAL_RANK = 30
_SKETCHES = 4  # fine structure takes more cells to learn than types do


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
    correction: Correction | None = None
    power: float | np.float32 = POWER

    @classmethod
    def fit(
        cls,
        sample: Sample,
        rank: int | None,
        settings: ConsensusSettings,
        rng: np.random.Generator,
        progress: Callable[[], object],
    ) -> Embedding:
        cells, chosen = sample.expression, np.ones(len(sample.batches), bool)
        if sample.connectivities is None:
            chosen = draw_sketch(cells, rng, scale=_SKETCHES)
        sketch = sample.take_rows(chosen)
        sketch = replace(sketch, expression=sketch.expression.persisted())
        columns = top_genes(excess_variation(sketch.expression.counts), cells.genes, settings.n_top_genes, sample.mask)
        if settings.n_starts > 1 and sample.mask is None:
            # Genes that vary alone take factors that no two starts agree on.
            scores = shared_variation(sketch.expression.counts, pca(sketch.expression.logged(columns), rng).components)
            columns = top_genes(scores, cells.genes, settings.n_top_genes)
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
        assert isinstance(learned.model, cls)
        placed = learned.model._place(replace(sample, is_batched=False), rng, stop, has_own_batches=True)
        return replace(placed, history=learned.history)

    @classmethod
    def _learn(
        cls,
        sample: Sample,
        columns: NDArray[np.intp],
        rank: int,
        settings: ConsensusSettings,
        rng: np.random.Generator,
        stop: Stop,
    ) -> Embedding:
        """Fit cells that are few enough to keep as landmarks for placing others."""
        cells, batches, links = sample.expression, sample.batches, sample.connectivities
        counts = cells.counts.take_columns(columns).persist()
        device, xp = counts.device, counts.xp
        axes, alignment = pca(cells.logged(columns), rng), None
        points, effects = axes.components, None
        if batches.any():
            alignment = Alignment.of(points, batches)
            memberships, effects = alignment.clusters.memberships(points, batches), alignment.gene_effects(counts)
            shifts = alignment.shifts(points)
            points = points - memberships @ shifts
        # By angle, since a cell's distance from the origin is mostly its depth.
        links = neighbor_links(device, unit_rows(points), links, settings.n_neighbors)
        graph = Graph.between_rows(row_shares(links + sparse.identity(len(points), np.float32)), device)

        if is_weight_free := settings.graph_weight is None:
            settings = replace(settings, graph_weight=GRAPH_WEIGHT)

        def solver_for(matrix: Matrix, weights: Any) -> Counts:
            # The prior is worth a fixed share of a typical cell's information, whatever the data's depth or size.
            strength = settings.graph_weight * float(np.median(device.to_host(counts.dot(weights[:, None]))))
            by_batch = None if effects is None else Batches(matrix, batches, device.floats(effects))
            return Counts(matrix, batches=by_batch, graph=graph, graph_weight=strength)

        excess, totals = chi_squares(counts)
        weights = (xp.maximum(excess, 1) ** -0.35).astype(np.float32)
        damped = solver_for(counts.scale_columns(weights).persist(), weights)
        (scores, loadings), stability, n_iter = warm_up(damped, axes.matrix, rank, settings.n_starts, rng, stop)
        sizes = (loadings / weights[:, None]).sum(axis=0)
        start = Factors(scores * sizes, loadings / weights[:, None] / sizes)

        if is_path := is_weight_free and is_long_path(device, device.to_host(shares_of(scores))):
            settings = replace(settings, graph_weight=0.0)
        dispersion = with_dispersion(solver_for(counts, weights), start).dispersion
        # What a count of each gene tells, in a cell that has three times the gene's mean.
        worth = (1 / (1 + 3 * dispersion * totals / counts.shape[0])).astype(np.float32)
        solver = replace(solver_for(counts, worth), dispersion=dispersion)
        run = solver.run(start).advance(stop)
        result = run.result()

        usual = 1 if effects is None else np.bincount(batches).astype(np.float32) / len(batches) @ effects
        loadings = (result.loadings.T * usual).T
        sizes = loadings.sum(axis=0)
        order = np.argsort(-result.scores.sum(axis=0) * sizes)
        usages, loadings = (result.scores * sizes)[:, order], (loadings / sizes)[:, order]
        worth_of_factors = device.to_host(worth) @ loadings
        shares = shares_of(usages * worth_of_factors)
        power = widening_power(device, shares) if is_path and is_long_path(device, shares) else POWER
        model = cls(
            settings=settings,
            factors=numbered_factors(rank),
            genes=cells.genes[columns].to_numpy(),
            loadings=loadings,
            dispersion=device.to_host(dispersion),
            means=axes.means,
            spreads=axes.spreads,
            axes=axes.axes,
            worth=worth_of_factors,
            mean_shares=shares.mean(axis=0),
            power=np.float32(power),
            prior_counts=np.float32(solver.graph_weight),
            stability=None if stability is None else stability[order],
            is_activity=are_activities(usages, loadings),
            landmarks=points,
            landmark_shares=shares_of(usages),
            **other_genes(sample, columns, usages, settings.n_top_genes),
        )
        coordinates = model._coordinates(usages)
        if alignment is not None and effects is not None:
            clusters, offsets = vars(alignment.clusters), alignment.shifts(coordinates)
            correction = Correction(**clusters, shifts=shifts, offsets=offsets, effects=effects / usual)
            model = replace(model, correction=correction, is_matched=alignment.matches.overlaps > 0)
            coordinates -= memberships @ offsets
        return model.embedding(cells, coordinates.clip(0), usages, History.of(result, n_iter))

    def project(self, sample: Sample, rng: np.random.Generator, stop: Stop) -> Embedding:
        return self._place(sample, rng, stop, has_own_batches=False)

    def _place(self, sample: Sample, rng: np.random.Generator, stop: Stop, *, has_own_batches: bool) -> Embedding:
        """Correct each cell as the fitted ones around it were, align any new batches, and pull it to the landmarks."""
        columns = self.columns(sample.expression)
        sample = sample.expressing(columns)
        cells, correction, new = sample.expression, self.correction, None
        counts = cells.counts.take_columns(columns).persist()
        device, landmarks = counts.device, self.landmarks
        duals = np.linalg.pinv(self.axes, 1e-3).T / self.spreads[:, None]
        points = device.to_host(cells.logged(columns).dot(device.floats(duals))) - self.means @ duals
        groups, effects = np.zeros(len(points), np.intp), np.ones((1, len(columns)), np.float32)
        if correction is not None:
            # The names of batches are no guide in another object, where "0" or "control" may be another one.
            is_known = has_own_batches and sample.batches.max() == correction.batches.max()
            memberships = correction.memberships(points, sample.batches if is_known else None)
            points, effects = points - memberships @ correction.shifts, correction.effects
            groups = correction.batches[np.ravel(memberships.argmax(axis=1))]
        if sample.is_batched:
            new = NewBatches.of(landmarks, points, sample.batches, rng)
            points = new.aligned(landmarks, points)
        count = min(self.settings.n_neighbors, len(landmarks))
        places, distances = nearest(
            device, device.floats(unit_rows(points)), device.floats(unit_rows(landmarks)), count, rough=True
        )

        sizes = self.loadings.sum(axis=0) + TINY  # under one where genes are missing
        roots, weights = np.sqrt(shares_of(self.landmark_shares * sizes)), shares_of(adaptive_weights(distances))
        links = sparse.csr_matrix(
            (weights.ravel(), places.ravel(), count * np.arange(len(places) + 1)), (len(places), len(roots))
        )
        targets = device.floats(links @ roots)
        start = Factors(counts.row_sums()[:, None] * (targets * targets + 1e-4), device.floats(self.loadings / sizes))
        if new is not None:
            own = device.to_host(Batches(counts, sample.batches).effects(start)[0])
            groups = np.where(new.alignment.strengths[sample.batches + 1] > 0.5, sample.batches + len(effects), groups)
            effects = np.vstack([effects, own])
        solver = Counts(
            counts,
            dispersion=device.floats(self.dispersion),
            batches=Batches(counts, groups, device.floats(effects[: groups.max() + 1])) if len(effects) > 1 else None,
            targets=targets,
            graph_weight=float(self.prior_counts * sizes.mean()),
            n_fixed=len(sizes),
        )
        is_large = len(points) > _SKETCHES * SKETCH_SIZE
        result = place_rows(solver, start, stop) if is_large else solver.run(start).advance(stop).result()
        coordinates = self._coordinates(usages := result.scores / sizes)
        if correction is not None:
            coordinates -= memberships @ correction.offsets
        if new is not None:
            coordinates = new.aligned(self._coordinates(self.landmark_shares), coordinates)
        return self.embedding(cells, coordinates.clip(0), usages, History.of(result))

    def _coordinates(self, usages: Floats) -> Floats:
        return coordinates_of(shares_of(usages * self.worth), self.mean_shares, float(self.power))

    def take_genes(self, places: NDArray[np.intp]) -> Self:
        correction = self.correction and replace(self.correction, effects=self.correction.effects[:, places])
        return replace(super().take_genes(places), correction=correction)

    def to_arrays(self) -> dict[str, Any]:
        return super().to_arrays() | ({} if self.correction is None else {"correction": asdict(self.correction)})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], factors: list[str], settings: Settings) -> Self:
        correction = Correction(**arrays["correction"]) if "correction" in arrays else None
        return super().from_arrays({**arrays, "correction": correction}, factors, settings)
