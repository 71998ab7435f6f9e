"""The default annotation: name populations by absolute evidence, then share each cell among their types."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cellfactor.geometry import TRANSCRIPTOME, excess_variation, log_of_counts, neighbor_count, subgraph, top_genes
from cellfactor.kernels import CPU
from cellfactor.methods import Settings, by_gene
from cellfactor.methods.annotation._atlas import Atlas
from cellfactor.methods.annotation._calls import Probabilities
from cellfactor.methods.annotation._cells import Embedded, linear_scores
from cellfactor.methods.annotation._discriminant import Linear
from cellfactor.methods.annotation._hierarchy import Hierarchy
from cellfactor.methods.annotation._labels import match_labels
from cellfactor.methods.annotation._markers import match_markers
from cellfactor.methods.annotation._mixture import Mixture
from cellfactor.methods.annotation._model import Annotation, AnnotationModel
from cellfactor.methods.annotation._naming import Naming
from cellfactor.methods.annotation._populations import Populations, Profiles, find_populations
from cellfactor.methods.annotation._reference import Examples
from cellfactor.methods.annotation._sketch import Sketch

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from numpy.typing import NDArray

    from cellfactor.geometry import Expression, Floats
    from cellfactor.methods import Evidence, Sample
    from cellfactor.solvers import Stop

_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class PopulationSettings(Settings):
    """The default flavor's."""

    flavor: str = "default"
    max_iter: int = 100
    tol: float = 0.01
    n_top_genes: int = 2000
    n_neighbors: Any = None
    marker_weight: float = 1.0
    label_weight: float = 3.0
    reference_weight: float = 3.0


@dataclass(frozen=True, kw_only=True)
class PopulationModel(AnnotationModel):
    """The evidence, so that new cells are judged as the first were. Its factors are the finest types."""

    settings: PopulationSettings
    types: NDArray[np.object_]
    """All names, those of parents too."""
    parents: NDArray[np.intp]
    markers: Floats = by_gene()
    """Genes by all types."""
    n_absent: Floats
    """For each type, how many of its markers the data lacks, not counting those that a panel left out."""
    atlas: Atlas | None = None
    """The reference, or else the cells that the fit named."""

    @classmethod
    def fit(
        cls,
        sample: Sample,
        evidence: Evidence,
        settings: PopulationSettings,
        rng: np.random.Generator,
        progress: Callable[[], object],
    ) -> Annotation:
        stop, genes, n_types = settings.stop(progress), sample.expression.genes, len(evidence.types)
        markers = np.zeros((len(genes), n_types), np.float32)
        if evidence.markers is not None and settings.marker_weight:
            markers = evidence.markers
        hierarchy = Hierarchy(evidence.types, evidence.parents).with_nested_lists(
            markers[markers.any(axis=1)], evidence.n_absent
        )
        labels = (
            np.full(len(sample.batches), -1)
            if evidence.labels is None or not settings.label_weight
            else evidence.labels
        )
        # A parent's cells are some of each subtype, and as a class they would swallow those.
        learned = np.where(np.append(hierarchy.is_parent, True)[labels], -1, labels)
        sketch = Sketch.of(sample, learned, rng)

        cells, wanted, examples = sketch.cells, np.any(markers, axis=1), None
        if evidence.reference is not None and settings.reference_weight:
            given = evidence.reference.labels
            is_split = np.any(hierarchy.below[:, np.unique(given)], axis=1)
            examples = Examples.of(evidence.reference, np.where(is_split[given], -1, given), cells, rng)
            telling = examples.gene_scores(len(genes))
            wanted[top_genes(telling, genes, settings.n_top_genes // 2 or 1, sample.mask)] = True
        if not (wanted.any() or (learned >= 0).any()):
            raise ValueError("All of the evidence has a weight of zero, or names only parents. Check both.")
        variation = excess_variation(cells.counts.map_values(log_of_counts).persist())
        # A wanted gene that no cell has is evidence too.
        scores = np.where(wanted, np.maximum(variation, 0), variation)
        columns = top_genes(scores, genes, settings.n_top_genes, sample.mask, wanted)

        model = cls(
            settings=settings,
            factors=hierarchy.finest,
            genes=genes[columns].to_numpy(),
            loadings=np.zeros((len(columns), 0), np.float32),
            types=np.array(evidence.types, object),
            parents=hierarchy.parents,
            markers=markers[columns],
            n_absent=evidence.n_absent * (len(genes) >= TRANSCRIPTOME),
            atlas=None if examples is None else examples.atlas(cells, columns, n_types, rng),
        )
        probabilities, model, own_atlas = model._annotate(sample, sketch, learned, rng, stop)
        if examples is None or (learned >= 0).any():
            model = replace(model, atlas=own_atlas or model.atlas)
        return probabilities.annotation(model, sample, sketch, evidence.labels, keep_labels=settings.label_weight > 0)

    def project(self, sample: Sample, rng: np.random.Generator, stop: Stop) -> Annotation:
        labels = np.full(len(sample.batches), -1)
        sketch = Sketch.of(sample, labels, rng)
        probabilities, model, _ = self._annotate(sample, sketch, labels, rng, stop)
        return probabilities.annotation(model, sample, sketch, None)

    @property
    def hierarchy(self) -> Hierarchy:
        """The types and their parents."""
        return Hierarchy([str(name) for name in self.types], self.parents)

    def _annotate(
        self, sample: Sample, sketch: Sketch, labels: NDArray[np.intp], rng: np.random.Generator, stop: Stop
    ) -> tuple[Probabilities, Self, Atlas | None]:
        """Return every cell's probabilities, the model with the settings as used, and an atlas of the named cells."""
        cells, columns, settings = sketch.cells, self.columns(sketch.cells), self.settings
        labels, batches = labels[sketch.chosen], sample.batches[sketch.chosen]
        embedded = Embedded.of(cells.counts.take_columns(columns), rng)
        points, signal = embedded.points, embedded.signal
        n_neighbors = neighbor_count(settings.n_neighbors, len(points))
        links = subgraph(sample.connectivities, sketch.chosen)
        members = find_populations(points, signal, cells.counts.device, links, n_neighbors)
        populations = Populations.of_cells(cells, columns, members)
        usual_batch = np.array([np.bincount(batches[members == at]).argmax() for at in range(members.max() + 1)])

        matches, trust = [], 0.0
        if (self.markers > 0).any():
            # A whole transcriptome lacks a gene because it was silent; a panel, because it was not measured.
            n_silent = self.n_absent * (len(cells.genes) >= TRANSCRIPTOME)
            matches.append((match_markers(populations, self.markers, n_silent, self.hierarchy), settings.marker_weight))
        if self.atlas is not None and self.atlas.has.any():
            match, trust = self.atlas.match(populations, usual_batch, cells, columns)
            matches.append((match, settings.reference_weight or 1))
        if (labels >= 0).any():
            match = match_labels(populations, usual_batch, points, signal, labels, len(self.types))
            n_labels = (labels >= 0).sum()  # fewer of which than types must not overrule the other evidence
            matches.append((match, settings.label_weight * n_labels / (n_labels + len(self.types))))
            trust *= settings.reference_weight / (settings.reference_weight + settings.label_weight)
        if not matches:
            raise ValueError(
                "The data has none of the genes that name this fit's types. Pass an object with all genes."
            )
        names = Naming.of(populations, matches, self.hierarchy)
        mixture = Mixture.fit(points, signal, batches, labels, populations, names, stop)

        probabilities = self._score(sample, sketch, embedded, mixture, populations, trust)
        model = replace(self, settings=replace(settings, n_neighbors=n_neighbors))
        return probabilities, model, _atlas_of(cells, columns, embedded, mixture, probabilities.table[sketch.chosen])

    def _score(
        self,
        sample: Sample,
        sketch: Sketch,
        embedded: Embedded,
        mixture: Mixture,
        populations: Populations,
        trust: float,
    ) -> Probabilities:
        """Pass once over all cells, or twice if the atlas's classifier applies."""
        cells, columns = sample.expression, self.columns(sample.expression)
        points = linear_scores(cells, columns, embedded.depth, np.column_stack([embedded.axes, np.ones(len(columns))]))
        second, by_class = None, np.zeros(len(mixture.types), np.float32)
        if self.atlas is not None and trust > 0.01:
            second = self.atlas.classify(cells, columns) @ self.atlas.naming
            by_class += trust * np.any(self.atlas.naming, axis=0)[mixture.types]
        table, nearest = np.empty((len(points), len(self.types) + 1), np.float32), np.empty(len(points), np.intp)

        def predict(start: int) -> None:
            rows = slice(start, start + _ROWS_AT_ONCE)
            own, other = points[rows, :-1] - embedded.centre, None if second is None else second[rows]
            table[rows], nearest[rows] = mixture.predict(own, sample.batches[rows], other, by_class)

        CPU.map(predict, range(0, len(points), _ROWS_AT_ONCE))
        expressed = points[:, -1] > 0
        unnamed = ~(expressed & sketch.readable)
        table[unnamed], nearest[unnamed] = np.eye(table.shape[1])[-1], -1
        return Probabilities(table, nearest, populations.apart, expressed, self.hierarchy, mixture.history)

    def take_genes(self, places: NDArray[np.intp]) -> Self:
        part = super().take_genes(places)
        n_absent = self.n_absent + (self.markers > 0).sum(axis=0) - (part.markers > 0).sum(axis=0)
        return replace(part, n_absent=n_absent, atlas=self.atlas and self.atlas.take_genes(places))

    def to_arrays(self) -> dict[str, Any]:
        return super().to_arrays() | ({} if self.atlas is None else {"atlas": asdict(self.atlas)})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], factors: list[str], settings: Settings) -> Self:
        atlas = Atlas(**arrays["atlas"]) if "atlas" in arrays else None
        return super().from_arrays(
            {**arrays, "types": np.asarray(arrays["types"], object), "atlas": atlas}, factors, settings
        )


def _atlas_of(
    cells: Expression, columns: NDArray[np.intp], embedded: Embedded, mixture: Mixture, probabilities: Floats
) -> Atlas | None:
    """Keep the cells that were named as the reference for new ones."""
    named = probabilities[:, -1] < 0.5
    if not (named.any() and len(mixture.types)):
        return None
    present, classes = np.unique(probabilities[:, mixture.types].argmax(axis=1)[named], return_inverse=True)
    groups = np.full(len(named), -1)
    groups[named] = classes
    profiles = Profiles.of(cells, groups, len(present)).take_genes(columns)
    linear = Linear(mixture.classes.weights[:, present], mixture.classes.offsets[present])
    return Atlas.of(profiles, np.ones(len(columns), bool), mixture.naming[present], (embedded, linear))
