"""What the flavors of the embedding share."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cellfactor.methods import Model, Result, Settings

if TYPE_CHECKING:
    from collections.abc import Callable

    from cellfactor.geometry import Expression, Floats
    from cellfactor.methods import History, Sample, Tool


@dataclass(frozen=True)
class EmbeddingSettings(Settings):
    """Every flavor has the same ones."""

    n_top_genes: int
    n_neighbors: Any
    """A number, or before a default fit `None`."""
    graph_weight: float


@dataclass(frozen=True, kw_only=True)
class Embedding(Result):
    """Its scores are coordinates, for Euclidean distances."""

    usages: Floats
    """What the loadings are multiplied by."""


@dataclass(frozen=True, kw_only=True)
class EmbeddingModel(Model):
    """Gene programs."""

    tool: ClassVar[Tool] = "gpnmf"

    settings: EmbeddingSettings

    @classmethod
    @abstractmethod
    def fit(
        cls,
        sample: Sample,
        rank: int | None,
        settings: EmbeddingSettings,
        rng: np.random.Generator,
        progress: Callable[[], object],
    ) -> Embedding:
        """Learn `rank` programs, or the flavor's usual number, and place each cell."""

    def embedding(self, cells: Expression, coordinates: Floats, usages: Floats, history: History) -> Embedding:
        """Give the cells' results a place among all rows."""
        scores, usages = cells.by_obs(coordinates), cells.by_obs(usages.astype(np.float32))
        return Embedding(model=self, history=history, scores=scores, usages=usages, empty=~cells.kept)
