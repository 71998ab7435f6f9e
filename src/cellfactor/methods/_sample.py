"""What a method is given: the cells or spots, and whatever is known of their types."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from cellfactor.geometry import renumbered, subgraph

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from scipy import sparse

    from cellfactor.geometry import Expression, Floats, Space


class Representation(NamedTuple):
    """Rows by named columns, from an earlier analysis."""

    values: Floats | sparse.csr_matrix
    names: NDArray[np.object_]


@dataclass(frozen=True)
class Sample:
    """Cells or spots, with how they are grouped and linked."""

    expression: Expression
    batches: NDArray[np.intp]
    """Each row's batch, numbered without gaps."""
    space: Space
    connectivities: sparse.csr_matrix | None = None
    """The user's cell graph, in place of a new one."""
    mask: NDArray[np.bool_] | None = None
    """The user's genes, in place of the variable ones."""
    groups: NDArray[np.intp] | None = None
    """For every row of the user's object, the cluster that is to get one name, or -1."""
    is_batched: bool = False
    """Whether batches are to be corrected for. To a model, even a single new one is a batch."""
    representation: Representation | None = None
    """What domains are found from, in place of the genes. It does not follow `take_rows`."""

    def take_rows(self, keep: NDArray[np.bool_]) -> Sample:
        """Keep some rows."""
        return replace(
            self,
            expression=self.expression.take_rows(keep),
            batches=renumbered(self.batches[keep]),
            space=self.space.take_rows(keep),
            connectivities=subgraph(self.connectivities, keep),
        )

    def expressing(self, columns: NDArray[np.intp]) -> Sample:
        """Keep the rows that have counts in these genes."""
        return self.take_rows(self.expression.expresses(columns))


@dataclass(frozen=True)
class Reference:
    """The labelled cells of a reference."""

    expression: Expression
    labels: NDArray[np.intp]
    columns: NDArray[np.intp]
    """For each gene of the query, its column here, or -1."""
    batches: NDArray[np.intp] | None = None
    """Each cell's study."""
    has_counts: bool = False
    """Whether the values were seen to be raw, so that a row's total means something."""


@dataclass(frozen=True)
class Evidence:
    """Markers, labels and a reference, under one list of types. Any of them may be absent."""

    types: list[str]
    markers: NDArray[np.float32] | None
    """The sample's genes by types."""
    labels: NDArray[np.intp] | None
    """Each row's type number, or -1."""
    reference: Reference | None
    parents: NDArray[np.intp]
    """Each type's parent, or -1."""
    n_absent: NDArray[np.float32]
    """For each type, how many of its positive markers the sample lacks."""
