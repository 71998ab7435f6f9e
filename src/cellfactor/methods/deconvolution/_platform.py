"""Each gene's effect in each section, against signatures from elsewhere."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import shares_of
from cellfactor.kernels import TINY
from cellfactor.methods.deconvolution._slide import briefly
from cellfactor.solvers import Batches

if TYPE_CHECKING:
    from cellfactor.geometry import Floats
    from cellfactor.kernels import Array
    from cellfactor.methods.deconvolution._slide import Slide
    from cellfactor.solvers import Stop

MODEL_ERROR = 0.15  # how far a gene's log total misses even on the same platform
RELIABLE_COUNTS = 50.0  # a gene with this many has half a say in what is usual
_ROUNDS = 2
_BRIEF = 8


@dataclass(frozen=True)
class Platform:
    """How a slide's genes differ from those of some signatures."""

    effects: Floats
    """Each gene's, in an average section."""
    by_section: Floats
    """Sections by genes: what is left."""
    variance: float
    """Of the logs of the effects, before they are shrunk: about 0.01 on one platform, and 1 between studies."""
    shares: Array
    """A rough fit of the spots, on the device."""

    @classmethod
    def of(cls, slide: Slide, signatures: Floats, stop: Stop) -> Platform:
        """Take turns at sharing out the spots and at comparing each gene's total with the expected one."""
        device, batches = slide.counts.device, Batches(slide.matrix, slide.sections)
        solver, point = slide.solver(n_fixed=signatures.shape[1]), slide.start(signatures)
        observed = device.to_host(batches.observed) / slide.weights
        for _ in range(_ROUNDS):
            state = solver.run(point).advance(briefly(stop, _BRIEF)).state
            amounts, loadings = device.to_host(batches.sums(state.scores)), slide.signatures(state)
            found = [_log_effects(own, loadings * amount) for own, amount in zip(observed, amounts, strict=True)]
            logs, variances = map(np.array, zip(*found, strict=True))
            batches.fixed = device.floats(np.exp(logs))
            solver, point = replace(solver, batches=batches), point._replace(scores=state.scores)
        sizes = observed.sum(axis=1) / observed.sum()
        mean = (sizes @ logs).astype(np.float32)
        return cls(np.exp(mean), np.exp(logs - mean), float(sizes @ variances), shares_of(state.scores))

    def levelled(self, slide: Slide) -> Slide:
        """Make one section of a slide's."""
        if not slide.sections.any():
            return slide
        device = slide.counts.device
        counts = slide.counts.scale_groups(device.xp.asarray(slide.sections), device.floats(1 / self.by_section))
        counts, sections = counts.persist(), np.zeros_like(slide.sections)
        return replace(slide, counts=counts, totals=device.to_host(counts.column_sums()), sections=sections)


def _log_effects(observed: Floats, expected: Floats) -> tuple[Floats, float]:
    """Compare each gene's total with that expected of each type (genes by types). Return the logs' variance too."""
    totals = expected.sum(axis=1)
    weights = observed / (observed + RELIABLE_COUNTS) + TINY
    logs = np.log((observed + 1) / (totals + 1))
    logs -= np.average(logs, weights=weights)
    # What all of a type's genes share is the type's amount, which the scores must carry; it is no platform effect.
    shares = expected / (totals[:, None] + TINY)
    gram = (shares.T * weights) @ shares + np.eye(shares.shape[1])
    logs -= shares @ np.linalg.solve(gram, shares.T @ (weights * logs))
    variance = float(np.average(logs**2, weights=weights))
    return logs * max(0, 1 - MODEL_ERROR**2 / (variance + TINY)), variance
