from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from cellfactor._docs import shared_arguments
from cellfactor._messages import warn
from cellfactor._names import column_names
from cellfactor.input import Source, check_objects, distinct_genes, gene_names, read_evidence, used_features
from cellfactor.methods.deconvolution import MIN_SCORE, match_scores, matched_names
from cellfactor.results import check_target, destination, read_fit, rename_factors

if TYPE_CHECKING:
    from anndata import AnnData

    from cellfactor.input import Orthologues
    from cellfactor.markers import Markers


@shared_arguments
def name_factors(
    adata: AnnData,
    markers: Markers | str | None = None,
    *,
    reference: AnnData | pd.DataFrame | None = None,
    reference_labels_key: str | None = None,
    reference_layer: str | None = None,
    orthologues: Orthologues | None = None,
    key: str | None = None,
    gene_symbols: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Name the factors of an embedding or a reference-free deconvolution after the types or gene sets they match.

    A factor takes the type with its highest score, and keeps its name if none reaches 0.4. Where several match one
    type, the best is `"B"` and the next `"B_2"`. No number changes.

    Scores run from -1 to 1, over the genes that have loadings. For markers, a score is how much more of a type's list
    is on than of the other lists, lowered if another factor has more. For a reference, it is the correlation between
    the factor's share of each gene and the type's, in which platform effects cancel. With both, it is their mean.

    Parameters
    ----------
    adata
        An object fitted by :func:`~cellfactor.tl.gpnmf` or :func:`~cellfactor.tl.snmf_deconvolve`. No count is read.
    key
        The stem under which the fit is stored. By default `"snmf"`, or if there is none `"gpnmf"`.
    gene_symbols
        The column of `var` with the gene names, in whichever object has it. By default the fit's.
    {shared}

    Returns
    -------
    A copy if `copy` is set, else `None`. It writes:

    `obsm["snmf_proportions"]`, `obsm["snmf_errors"]`, `varm["snmf_loadings"]`, `obs["snmf"]`, `uns["snmf"]["factors"]`
        The new names, in the same order and with the same colours. An embedding has only the last of these.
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
    check_objects(adata, reference, gene_symbols)
    key = key or ("gpnmf" if "gpnmf" in adata.uns and "snmf" not in adata.uns else "snmf")
    fit = read_fit(adata, key)
    if fit.tool == "anmf":
        raise ValueError(f"uns[{key!r}] is an annotation, which has its names. Pass a fit of gpnmf or snmf_deconvolve.")
    check_target(adata, key, fit.tool, copy)
    if markers is None and reference is None:
        raise ValueError("There is nothing to take the names from. Pass markers, a reference, or both.")
    if not fit.loadings.any():
        raise ValueError(f"No gene of this object has a loading in the fit {key!r}. Do this before subsetting genes.")
    gene_symbols = gene_symbols or fit.params.get("gene_symbols")
    var_names = gene_names(fit.var, gene_symbols)
    used = used_features(fit.var, var_names, fit.record["model"]["genes"])
    evidence, notes = read_evidence(
        adata,
        distinct_genes(var_names, used).names,
        "cpu",
        markers=markers,
        reference=reference,
        reference_labels_key=reference_labels_key,
        reference_source=Source(reference_layer, gene_symbols=gene_symbols),
        orthologues=orthologues,
    )
    scores = match_scores(fit.loadings[used][~var_names.iloc[used, 0].duplicated().to_numpy()], evidence)
    if scores.max() < MIN_SCORE:
        warn(f"No factor matches any type, so none is renamed. See uns[{key!r}]['match_scores'] and cf.get.top_genes.")
    names = matched_names(fit.factors, evidence.types, scores)
    table = pd.DataFrame(scores, pd.Index(names, dtype=object), column_names(evidence.types))

    adata = destination(adata, copy)
    rename_factors(adata, fit, names, {**notes, "match_scores": table})
    return adata if copy else None
