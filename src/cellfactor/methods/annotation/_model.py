"""What the flavors of the annotation share."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cellfactor.methods import Model, Result

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    import pandas as pd
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.methods import Evidence, Sample, Tool


@dataclass(frozen=True, kw_only=True)
class Annotation(Result):
    """Each cell's type."""

    calls: pd.Categorical
    confidence: Floats
    disputed: NDArray[np.bool_] | None = None
    """Whether the model contradicts the cell's label."""
    probabilities: pd.DataFrame | None = None
    """Of the finest types and of Unknown."""
    population: pd.Categorical | None = None
    """The call, with the unknown populations numbered."""
    group: pd.Categorical | None = None
    """The call of the cell's group as a whole."""

    def notes(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Count the types that were ruled out as dropped."""
        found = np.any(self.model.loadings, axis=0)
        absent = [
            name for at, name in enumerate(self.model.factors) if not found[at] and name not in self.calls.categories
        ]
        return {**given, "dropped_types": np.array([*given.get("dropped_types", ()), *absent], object)}


@dataclass(frozen=True, kw_only=True)
class AnnotationModel(Model):
    """Its loadings are log-normalised profiles of the types, and then of any populations that nothing names."""

    tool: ClassVar[Tool] = "anmf"
    needs_counts: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def fit(
        cls, sample: Sample, evidence: Evidence, settings: Any, rng: np.random.Generator, progress: Callable[[], object]
    ) -> Annotation:
        """Learn the types, and call each cell."""
