"""What the flavors of the embedding share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cellfactor.input._landscape import Floats
    from cellfactor.solvers import Factorization


@dataclass(frozen=True)
class Embedding:
    """The outcome of any flavor."""

    result: Factorization
    """Its scores are the usages."""
    coordinates: Floats
    model: dict[str, Floats]
    """`loadings`, and whatever else placing a new cell takes."""
