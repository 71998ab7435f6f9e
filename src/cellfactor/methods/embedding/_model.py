"""What the flavors of the embedding share."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cellfactor.methods import Model, Result, Settings

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from numpy.typing import NDArray

    from cellfactor.geometry import Expression, Floats
    from cellfactor.methods import History, Sample, Tool


@dataclass(frozen=True)
class EmbeddingSettings(Settings):
    """What every flavor has."""

    n_top_genes: int
    n_neighbors: Any
    graph_weight: Any
    """Both are numbers, or before a default fit `None`."""


@dataclass(frozen=True)
class ConsensusSettings(EmbeddingSettings):
    """The default flavor's."""

    n_starts: int = 1

    def __post_init__(self) -> None:
        if isinstance(self.n_starts, bool) or not isinstance(self.n_starts, Integral) or self.n_starts < 1:
            raise ValueError(f"n_starts must be a whole number of at least 1, not {self.n_starts!r}.")


@dataclass(frozen=True, kw_only=True)
class Embedding(Result):
    """Its scores are coordinates, for Euclidean distances."""

    model: EmbeddingModel
    usages: Floats
    """What the loadings are multiplied by."""

    def notes(self, given: Mapping[str, Any]) -> dict[str, Any]:
        notes = dict(given)
        if self.model.stability is not None:
            notes["stability"] = self.model.stability
        if self.model.is_activity is not None:
            notes["kinds"] = np.where(self.model.is_activity, "activity", "identity").astype(object)
        return notes


@dataclass(frozen=True, kw_only=True)
class EmbeddingModel(Model):
    """Gene programs."""

    tool: ClassVar[Tool] = "gpnmf"

    settings: EmbeddingSettings
    stability: Floats | None = None
    """The share of the starts that found each factor."""
    is_activity: NDArray[np.bool_] | None = None
    is_matched: NDArray[np.bool_] | None = None
    """Whether each batch shares populations with another."""

    @classmethod
    @abstractmethod
    def fit(
        cls,
        sample: Sample,
        rank: int | None,
        settings: Any,
        rng: np.random.Generator,
        progress: Callable[[], object],
    ) -> Embedding:
        """Learn `rank` programs, or the flavor's usual number, and place each cell."""

    def embedding(self, cells: Expression, coordinates: Floats, usages: Floats, history: History) -> Embedding:
        """Give the cells' results a place among all rows."""
        scores, usages = cells.by_obs(coordinates), cells.by_obs(usages.astype(np.float32))
        return Embedding(model=self, history=history, scores=scores, usages=usages, empty=~cells.kept)
