from __future__ import annotations

from itertools import chain, count
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from cellfactor._docs import shared_arguments
from cellfactor._messages import warn
from cellfactor._results import column_name, column_names, destination, read_fit, write_fit
from cellfactor.input._evidence import read_evidence
from cellfactor.input._expression import Source, check_symbols, read_expression
from cellfactor.input._marker_text import type_key
from cellfactor.kernels import TINY
from cellfactor.tl._snmf.signatures import reference_signatures

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cellfactor.input._evidence import Evidence
    from cellfactor.input._genes import Orthologues
    from cellfactor.input._landscape import Floats
    from cellfactor.input._marker_table import Markers

_MIN_SCORE = 0.4


@shared_arguments
def name_factors(
    adata: AnnData,
    markers: Markers | str | None = None,
    *,
    reference: AnnData | None = None,
    reference_labels_key: str | None = None,
    reference_layer: str | None = None,
    orthologues: Orthologues | None = None,
    key: str = "snmf",
    gene_symbols: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Name the factors of a reference-free deconvolution after the cell types that their loadings match.

    A factor takes the type with its highest score, and keeps its name if none reaches 0.4. Where several match one
    type, the best is `"B"` and the next `"B_2"`. The proportions do not change, and stay shares of RNA.

    Scores run from -1 to 1, over the genes of the fit. For markers, a score is how far the factor's loadings exceed the
    other factors' mean, each marker's largest being one. For a reference, it is the correlation between the factor's
    share of each gene and the type's, in which a gene's platform effect cancels. With both, it is their mean.

    Parameters
    ----------
    adata
        An object fitted by :func:`~cellfactor.tl.snmf_deconvolve`. Its counts are not read.
    key
        The stem under which the fit is stored.
    gene_symbols
        The column of `var` with the gene names, in whichever object has it. By default the fit's.
    {shared}

    Returns
    -------
    A copy if `copy` is set, else `None`. It writes:

    `obsm["snmf_proportions"]`, `varm["snmf_loadings"]`, `obs["snmf"]`, `uns["snmf"]["factors"]`
        The new names, in the same order and with the same colours.
    `uns["snmf"]["match_scores"]`
        A table of factors by types.

    Examples
    --------
    >>> slide = cf.datasets.simulate_spots(n_types=3)
    >>> cf.tl.snmf_deconvolve(slide, 3)
    >>> cf.tl.name_factors(slide, slide.uns["marker_genes"])
    >>> sorted(slide.obsm["snmf_proportions"])
    ['type_0', 'type_1', 'type_2']
    """
    check_symbols(gene_symbols, adata, reference)
    fit = read_fit(adata, key, "snmf")
    if markers is None and reference is None:
        raise ValueError("There is nothing to take the names from. Pass markers, a reference, or both.")
    if not fit.loadings.any():
        raise ValueError(f"No gene of this object has a loading in the fit {key!r}. Do this before subsetting genes.")
    gene_symbols = gene_symbols or fit.params.get("gene_symbols")
    # The loadings stand in for the counts, which the user may have scaled or dropped since the fit.
    source = Source(values="counts", gene_symbols=gene_symbols)
    profiles = read_expression(AnnData(fit.loadings.T, var=adata.var.copy()), source, "cpu")
    evidence = read_evidence(
        adata,
        profiles,
        markers=markers,
        reference=reference,
        reference_labels_key=reference_labels_key,
        reference_source=Source(reference_layer, gene_symbols=gene_symbols),
        orthologues=orthologues,
    )
    scores = _match_scores(fit.loadings[~profiles.var_genes.duplicated()], evidence)
    if scores.max() < _MIN_SCORE:
        warn(f"No factor matches any type, so none is renamed. See uns[{key!r}]['match_scores'] and cf.get.top_genes.")
    names = _new_names(fit.factors, evidence.types, scores)
    table = pd.DataFrame(scores, pd.Index(names, dtype=object), column_names(evidence.types))
    renamed = dict(zip(fit.factors, names, strict=True))
    obs = {"": adata.obs[key].astype("category").cat.rename_categories(renamed).array} if key in adata.obs else {}
    colors = adata.uns.get(f"{key}_colors")

    adata = destination(adata, copy)
    write_fit(
        adata,
        key,
        "snmf",
        factors=names,
        scores=fit.scores,
        loadings=fit.loadings,
        used=fit.used,
        empty=fit.empty,
        markers=fit.markers,
        obs=obs,
        record={**fit.record, **evidence.record, "factors": np.array(names, object), "match_scores": table},
    )
    if colors is not None:  # the categories keep their order, so the palette still fits
        adata.uns[f"{key}_colors"] = colors
    return adata if copy else None


def _match_scores(loadings: Floats, evidence: Evidence) -> NDArray[np.float64]:
    """Return factors by types: the mean over the kinds of evidence that know each type."""
    n_types, fitted = len(evidence.types), loadings.any(axis=1)
    totals, votes = np.zeros((loadings.shape[1], n_types)), np.zeros(n_types)
    if evidence.markers is not None:
        known = (evidence.markers[fitted] > 0).any(axis=0)
        totals[:, known] += _marker_scores(loadings[fitted], evidence.markers[fitted][:, known])
        votes += known
    if evidence.reference is not None:
        shared = np.flatnonzero(fitted & (evidence.reference.columns >= 0))
        if not len(shared):
            raise ValueError("The reference has none of the genes in the fit. Pass one with all of its genes.")
        signatures = reference_signatures(evidence.reference, shared, n_types)
        known = signatures.any(axis=0)
        if known.sum() < 2:
            raise ValueError("The reference has fewer than two types to compare. Pass one with more, or only markers.")
        totals[:, known] += _reference_scores(loadings[shared], signatures[:, known])
        votes += known
    return totals / np.maximum(votes, 1)


def _marker_scores(loadings: Floats, markers: Floats) -> Floats:
    levels = loadings / (loadings.sum(axis=0) + TINY)
    levels /= levels.max(axis=1, keepdims=True) + TINY
    others = (levels.sum(axis=1, keepdims=True) - levels) / max(levels.shape[1] - 1, 1)
    # A marker that several types share says less about each.
    weights = markers / np.maximum((markers > 0).sum(axis=1, keepdims=True), 1)
    return ((levels - others).T @ weights / weights.clip(0).sum(axis=0)).clip(-1, 1)


def _reference_scores(loadings: Floats, signatures: Floats) -> Floats:
    profiles = [values / (values.sum(axis=0) + TINY) for values in (loadings, signatures)]
    # A gene's shares are as reliable as the side that measures it worse.
    weights = np.sqrt(np.minimum(profiles[0].mean(axis=1), profiles[1].mean(axis=1)))
    axes = []
    for profile in profiles:
        shares = profile / (profile.sum(axis=1, keepdims=True) + TINY)
        centred = (shares - np.average(shares, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
        axes.append(centred / (np.linalg.norm(centred, axis=0) + TINY))
    return axes[0].T @ axes[1]


def _new_names(factors: list[str], types: list[str], scores: NDArray[np.float64]) -> list[str]:
    def spelling(name: str) -> str:
        return type_key(column_name(name))

    best, names = scores.max(axis=1), list(factors)
    taken = {spelling(name) for name, score in zip(factors, best, strict=True) if score < _MIN_SCORE}
    reserved = set(map(spelling, types))  # a second "T" must not pass for the type "T_2"
    for at in np.argsort(-best, kind="stable")[: (best >= _MIN_SCORE).sum()]:
        stem = types[scores[at].argmax()]
        numbered = (f"{stem}_{number}" for number in count(2) if spelling(f"{stem}_{number}") not in reserved)
        names[at] = next(name for name in chain([stem], numbered) if spelling(name) not in taken)
        taken.add(spelling(names[at]))
    return names
