"""Turns probabilities into what the user reads: calls, numbered unknown populations, and their loadings."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from cellfactor._names import UNKNOWN, named_categories, unknown_names
from cellfactor.geometry import group_means
from cellfactor.methods.annotation._model import Annotation
from cellfactor.methods.annotation._naming import STRAY_CELLS

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.methods import History, Model, Sample
    from cellfactor.methods.annotation._hierarchy import Hierarchy
    from cellfactor.methods.annotation._sketch import Sketch

DISTINCT = 0.1  # the distance from which two unknown populations get a number each


@dataclass(frozen=True)
class Probabilities:
    """The model's answer for each of a sample's rows."""

    table: Floats
    """Rows by all types, and last Unknown. A parent's column holds only what goes to none of its subtypes."""
    nearest: NDArray[np.intp]
    """Each row's population, or -1."""
    apart: Floats
    """The distances between the populations."""
    expressed: NDArray[np.bool_]
    hierarchy: Hierarchy
    history: History

    def annotation(
        self,
        model: Model,
        sample: Sample,
        sketch: Sketch,
        labels: NDArray[np.intp] | None,
        *,
        keep_labels: bool = False,
    ) -> Annotation:
        """Call each row and each group, and give the model the loadings of what was found."""
        cells, hierarchy, names = sample.expression, self.hierarchy, self.hierarchy.names
        calls, confidence = hierarchy.call(self.table)
        disputed, table = None, self.table
        if labels is not None:
            agrees = (calls >= 0) & hierarchy.within[labels, calls]
            disputed = cells.by_obs((labels >= 0) & ~agrees & ~((calls >= 0) & hierarchy.within[calls, labels]))
            kept = np.flatnonzero((labels >= 0) & ~agrees & keep_labels)
            calls[kept], confidence[kept] = (
                labels[kept],
                hierarchy.totals(table[kept])[np.arange(len(kept)), labels[kept]],
            )
        numbers = self._number_unknown(calls < 0)
        finest = table[:, :-1] @ hierarchy.spread if hierarchy.is_parent.any() else table[:, :-1]

        present = np.isin(np.arange(len(names)), calls) @ hierarchy.spread > 0
        weights = np.column_stack(
            [
                (finest * present * (calls >= 0)[:, None])[sketch.chosen] ** 2,
                numbers[sketch.chosen, None] == np.arange(numbers.max() + 1),
            ]
        )
        logged, device = sketch.cells.logged(model.columns(cells)), cells.counts.device
        loadings = device.to_host(logged.tdot(device.floats(weights / np.maximum(weights.sum(axis=0), 1e-12))))
        populations = np.where(numbers < 0, calls, len(names) + numbers)
        probabilities = np.column_stack([cells.by_obs(finest), cells.by_obs(table[:, -1], 1)])
        return Annotation(
            model=replace(model, loadings=np.ascontiguousarray(loadings)),
            history=self.history,
            scores=probabilities[:, :-1],
            empty=~cells.by_obs(self.expressed),
            calls=named_categories(cells.by_obs(calls, -1), names),
            confidence=cells.by_obs(confidence, 1).clip(0, 1),
            disputed=disputed,
            probabilities=pd.DataFrame(probabilities.clip(0, 1), columns=[*hierarchy.finest, UNKNOWN]),
            population=named_categories(
                cells.by_obs(populations, -1), [*names, *unknown_names(numbers.max() + 1, names)]
            ),
            group=None if sample.groups is None else self._call_groups(sample, labels if keep_labels else None),
        )

    def _number_unknown(self, unknown: NDArray[np.bool_]) -> NDArray[np.intp]:
        """Join like unknown populations, and number them by size. Strays and all other rows get -1."""
        rows, numbers = unknown & (self.nearest >= 0), np.full(len(unknown), -1)
        populations, members = np.unique(self.nearest[rows], return_inverse=True)
        if len(populations) > 1:
            tree = linkage(squareform(self.apart[np.ix_(populations, populations)], checks=False), "average")
            members = fcluster(tree, DISTINCT, "distance")[members]
        sizes = np.bincount(members)
        ranks = np.argsort(np.argsort(-sizes, kind="stable"))
        numbers[rows] = np.where(sizes > min(STRAY_CELLS, len(unknown) / 100), ranks, -1)[members]
        return numbers

    def _call_groups(self, sample: Sample, labels: NDArray[np.intp] | None) -> pd.Categorical:
        """Call each group by the mean probabilities of its readable cells, a labelled one counting as its label."""
        assert sample.groups is not None
        groups, table = sample.groups[sample.expression.kept], self.table
        if labels is not None:
            table = np.where(labels[:, None] < 0, table, labels[:, None] == np.arange(table.shape[1]))
        rows, calls = (groups >= 0) & (self.nearest >= 0), np.full(sample.groups.max() + 2, -1)
        present, members = np.unique(groups[rows], return_inverse=True)
        if len(present):
            calls[present] = self.hierarchy.call(group_means(table[rows], members))[0]
        return named_categories(calls[sample.groups], self.hierarchy.names)
