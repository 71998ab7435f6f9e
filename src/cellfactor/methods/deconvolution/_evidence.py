"""From markers, a reference or both to the genes of a fit, and then to its signatures."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from cellfactor.geometry import TRANSCRIPTOME, excess_variation, top_genes
from cellfactor.methods.deconvolution._adaptation import adapt
from cellfactor.methods.deconvolution._markers import Lists, marker_signatures
from cellfactor.methods.deconvolution._reference import Types

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.geometry import Floats
    from cellfactor.methods import Evidence, Sample
    from cellfactor.methods.deconvolution._signatures import Signatures
    from cellfactor.methods.deconvolution._slide import Slide
    from cellfactor.solvers import Stop

TELLING, VARYING = 0.6, 0.15  # of `n_top_genes`: those that tell a reference's types apart, and the tissue's own
ONLY_VARYING = 0.05  # the relevance of the latter, unless something unknown has them


@dataclass(frozen=True)
class Knowledge:
    """The evidence on the genes of the fit."""

    columns: NDArray[np.intp]
    n_types: int
    lists: Lists | None
    reference: Types | None
    """On all of the sample's genes."""
    relevance: Floats
    shares: str
    """What the proportions are shares of."""

    @classmethod
    def of(cls, sample: Sample, evidence: Evidence, n_genes: int, shares: str | None) -> Knowledge:
        """Pick the genes that tell the reference's types apart, those that vary most, and every marker."""
        spots, markers, reference = sample.expression, evidence.markers, None
        totals, scores = spots.counts.device.to_host(spots.counts.column_sums()), excess_variation(spots.counts)
        wanted = np.zeros(len(totals), bool) if markers is None else np.any(markers, axis=1)
        if evidence.reference is not None:
            reference = Types.of(evidence.reference, np.arange(len(totals)))
            count = n_genes if len(totals) <= n_genes else int(TELLING * n_genes) or n_genes
            wanted[top_genes(reference.specificity(totals), spots.genes, count, sample.mask)] = True
            # A gene that the reference did not measure would make anything look unexplained.
            scores = np.where((evidence.reference.columns >= 0) | wanted, scores, -np.inf)
            n_genes = int(VARYING * n_genes) + 1
        columns, lists = top_genes(scores, spots.genes, n_genes, sample.mask, wanted), None
        if markers is not None:
            # A whole transcriptome lacks a gene because it was silent, or misspelled; a panel did not measure it.
            silent = (markers[totals == 0] > 0).sum(axis=0) + evidence.n_absent * (len(totals) >= TRANSCRIPTOME)
            depth = float(totals[columns].sum() / totals.sum()) * min(len(totals), TRANSCRIPTOME)
            lists = Lists(markers[columns], silent / 2, depth)
        relevance = np.where(wanted[columns], 1, ONLY_VARYING)
        return cls(columns, len(evidence.types), lists, reference, relevance, _shares(shares, reference))

    def signatures(self, sketch: Slide, n_free: int, rng: np.random.Generator, stop: Stop) -> Signatures:
        """Learn them, and give those with no name to the free factors, if any were asked for."""
        if self.reference is not None:
            found = self._from_reference(self.reference, sketch, n_free, rng, stop)
        else:
            assert self.lists is not None
            found = marker_signatures(sketch, self.lists, n_free, stop)
        owners = found.owners.copy()
        free = np.flatnonzero(owners < 0)[:n_free]
        owners[free] = self.n_types + np.arange(len(free))
        return replace(found, owners=owners)

    def _from_reference(
        self, reference: Types, sketch: Slide, n_free: int, rng: np.random.Generator, stop: Stop
    ) -> Signatures:
        profiles, variants = reference.profiles[self.columns], reference.variants(self.columns, rng)
        found, variance = adapt(sketch, profiles, variants, self.relevance, n_free, stop)
        # The further a reference is from the tissue, the less its cells' sizes carry over.
        sizes = reference.profiles.sum(axis=0)
        scales = (sizes / np.median(sizes)) ** -(variance / (variance + 1))
        scales, owners = np.append(scales, 1)[found.owners], np.append(reference.places, -1)[found.owners]
        if self.lists is not None:  # they may name what the reference lacks
            naming = self.lists.name(found.profiles, found.abundances)
            best = naming.argmax(axis=1)
            is_new = (owners < 0) & ~np.isin(best, [*reference.places, self.n_types])
            owners = np.where(is_new, best, owners)
        return replace(found, profiles=(found.profiles * scales).astype(np.float32), owners=owners)


def _shares(wanted: str | None, reference: Types | None) -> str:
    has_sizes = reference is not None and reference.has_sizes
    if wanted == "cells" and not has_sizes:
        raise ValueError(
            "shares='cells' needs the cells' sizes, and so a reference of single cells with raw counts, whose types "
            "share studies. Pass one, or shares='rna'."
        )
    return wanted or ("cells" if has_sizes else "rna")
