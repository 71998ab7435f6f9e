"""What every method returns: a model, and its result for the rows that it was given."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Mapping

    from numpy.typing import NDArray

    from cellfactor.geometry import Expression, Floats
    from cellfactor.methods._sample import Sample
    from cellfactor.methods._settings import Settings
    from cellfactor.solvers import Factorization, Stop

Tool: TypeAlias = Literal["anmf", "gpnmf", "snmf", "domains"]


def by_gene(**options: Any) -> Any:
    """Mark a field of a model that has a row for each gene."""
    return field(metadata={"by_gene": True}, **options)


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """All that it takes to fit new rows. A subclass's `fit` makes one."""

    tool: ClassVar[Tool]
    needs_counts: ClassVar[bool] = True

    settings: Settings
    """As they were used, so with any that the fit chose."""
    factors: list[str]
    genes: NDArray[np.object_] = by_gene()
    loadings: Floats = by_gene()
    """Genes by factors. Columns beyond `factors` are not shown to the user."""
    other_genes: NDArray[np.object_] | None = None
    """Genes that describe the factors, and have no part in fitting rows."""
    other_loadings: Floats | None = None

    @abstractmethod
    def project(self, sample: Sample, rng: np.random.Generator, stop: Stop) -> Result:
        """Fit new rows, which have all of the model's genes, with the loadings fixed."""

    @property
    def uses_space(self) -> bool:
        """Whether neighbouring spots inform each other."""
        return False

    def columns(self, expression: Expression) -> NDArray[np.intp]:
        """Find the model's genes."""
        return expression.genes.get_indexer(self.genes)

    def take_genes(self, places: NDArray[np.intp]) -> Self:
        """Keep some genes."""
        arrays = {part.name: getattr(self, part.name) for part in fields(self) if part.metadata.get("by_gene")}
        return replace(self, **{name: array[places] for name, array in arrays.items() if array is not None})

    def to_arrays(self) -> dict[str, Any]:
        """Return what is stored beside the settings and the factors' names."""
        arrays = {part.name: getattr(self, part.name) for part in fields(self)}
        return {name: array for name, array in arrays.items() if isinstance(array, np.ndarray | np.generic)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], factors: list[str], settings: Settings) -> Self:
        """Undo `to_arrays`."""
        return cls(settings=settings, factors=factors, **{**arrays, "genes": np.asarray(arrays["genes"], object)})


class History(NamedTuple):
    """How a fit went."""

    loss_history: NDArray[np.float64]
    n_iter: int
    converged: bool

    @classmethod
    def of(cls, last: Factorization, earlier_iterations: int = 0) -> History:
        """Take it from a fit's last stage."""
        return cls(last.loss_history, last.n_iter + earlier_iterations, last.converged)


@dataclass(frozen=True, kw_only=True)
class Result:
    """A model's answer, with a row for each row of the user's object. A subclass's fields go by row too."""

    model: Model
    history: History
    scores: Floats
    """Rows by factors."""
    empty: NDArray[np.bool_]
    """The rows with no counts in the model's genes."""

    def notes(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Add what the fit found to the notes on its input."""
        return dict(given)
