"""Scores for very many rows under fixed loadings, in one pass over the matrix."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.kernels import Matrix
from cellfactor.solvers._counts import Counts
from cellfactor.solvers._loop import Factorization, Factors, Stop

if TYPE_CHECKING:
    from cellfactor.kernels import Array, Block

_STEPS = 6  # from a start among like rows, they leave under a hundredth of the scores' variance unsettled


def place_rows(solver: Counts, start: Factors, stop: Stop) -> Factorization:
    """Solve a Gamma-Poisson problem whose rows are not linked, with the variances held at those of the start.

    That leaves a weighted Poisson problem, whose steps skip the zeros. Each block takes them while it is in the cache.
    """
    n_steps, batches = min(stop.max_iter, _STEPS), solver.batches
    effects, groups = (None, None) if batches is None else (batches.fixed, batches.groups)
    place = partial(_place_block, start.loadings, solver.dispersion, effects, solver.graph_weight, n_steps)
    (scores,), (losses,) = solver.matrix.reduce(place, start.scores, solver.targets, groups)
    to_host = solver.matrix.device.to_host
    return Factorization(to_host(scores), to_host(start.loadings), losses, n_steps, n_steps == _STEPS)


def _place_block(
    loadings: Array,
    dispersion: Array,
    effects: Array,
    graph_weight: float,
    n_steps: int,
    block: Block,
    scores: Array,
    targets: Array,
    groups: Array,
) -> tuple[list[Array], list[Array]]:
    device, xp = block.device, block.device.xp
    excess, step = device.floats((loadings * dispersion[:, None]).T), device.tile_rows(block.n_columns)
    bounds, pushes, weights = device.to_host(block.indptr), [], []
    numbers = device.rescale(block.with_values(xp.ones_like(block.data)), xp.arange(block.n_rows) % step)
    for first in range(0, block.n_rows, step):
        rows, stored = slice(first, first + step), slice(bounds[first], bounds[min(first + step, block.n_rows)])
        tile, own = scores[rows] @ excess, None if effects is None else effects.take(groups[rows], axis=0)
        if own is not None:
            tile *= own
        tile += 1
        xp.reciprocal(tile, out=tile)
        weights.append(tile.take(numbers[stored].astype(np.int32) * block.n_columns + block.indices[stored]))
        pushes.append((tile if own is None else tile * own) @ loadings)
    solver = Counts(
        Matrix.of_block(block.with_values(block.data * xp.concatenate(weights))),
        targets=targets,
        graph_weight=graph_weight,
        score_penalty=xp.concatenate(pushes) - loadings.sum(axis=0),
        n_fixed=loadings.shape[1],
        depths=block.row_sums(),
    )
    run = solver.run(Factors(scores, loadings)).advance(Stop(n_steps, 0))
    return [run.state.scores], [np.array(run.losses)]
