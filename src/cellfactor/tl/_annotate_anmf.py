from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from cellfactor._docs import shared_arguments
from cellfactor._messages import progress_bar
from cellfactor._results import check_key, destination, history, named_categories, write_fit
from cellfactor.input._columns import read_groups
from cellfactor.input._evidence import read_evidence
from cellfactor.input._expression import Source, check_symbols, read_expression
from cellfactor.input._graphs import stored_graph
from cellfactor.kernels import single_threaded_blas
from cellfactor.solvers import Stop
from cellfactor.tl._anmf_paper import fit_published
from cellfactor.tl._presets import settings_for

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import ArrayLike

    from cellfactor.input._expression import Values
    from cellfactor.input._marker_table import Markers


@shared_arguments
@single_threaded_blas()
def annotate_anmf(
    adata: AnnData,
    markers: Markers | str | None = None,
    *,
    labels_key: str | None = None,
    reference: AnnData | None = None,
    reference_labels_key: str | None = None,
    reference_layer: str | None = None,
    batch_key: str | None = None,
    neighbors_key: str | None = None,
    flavor: Literal["default", "paper"] = "default",
    n_neighbors: int | None = None,
    sparsity_weight: float | None = None,
    marker_weight: float | None = None,
    label_weight: float | None = None,
    graph_weight: float | None = None,
    n_top_genes: int | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    values: Values = "auto",
    mask_var: str | ArrayLike | None = None,
    gene_symbols: str | None = None,
    key_added: str = "anmf",
    copy: bool = False,
    rng: int | np.random.Generator | None = 0,
    device: Literal["cpu", "cuda"] | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
) -> AnnData | None:
    """Name each cell's type from markers, a few labels, a reference, or any mix of them.

    Parameters
    ----------
    adata
        Cells by genes: counts, CPM, TPM or log-normalised values.
    labels_key
        A column of `obs` with the types of some cells. Missing values and `"Unknown"` are no label.
    batch_key
        The column of `obs` that names each cell's batch.
    flavor
        `"paper"` is scANMF as published. Settings left at `None` come from the flavor.
    n_neighbors
        The neighbours of each cell in the graph (the paper's K).
    sparsity_weight
        The penalty on all loadings (α0).
    marker_weight
        The penalty on a marker's loadings outside its types (α).
    label_weight
        The penalty on a labelled cell's scores outside its type (β).
    graph_weight
        The pull between neighbours (γ).
    {shared}

    Returns
    -------
    A copy if `copy` is set, else `None`. It writes:

    `obs["anmf"]`
        The type, or `"Unknown"`.
    `obs["anmf_confidence"]`
        How sure the call is, from 0 to 1.
    `obs["anmf_empty"]`
        Whether the cell has no counts in the genes of the fit.
    `obsm["X_anmf"]`, `varm["anmf_loadings"]`
        The scores and loadings, with a column for each type in `uns["anmf"]["factors"]`.
    `varm["anmf_markers"]`, `var["anmf_used"]`
        The markers as matched, if any were given, and the genes of the fit.
    `uns["anmf"]`
        `params`, `loss_history`, `n_iter`, `converged`, `missing_markers` and `dropped_types`.

    Examples
    --------
    >>> cf.tl.annotate_anmf(adata, {"B": ["CD79A", "MS4A1"], "NK": ["GNLY", "NKG7"]})  # doctest: +SKIP
    >>> cf.tl.annotate_anmf(adata, reference=atlas, reference_labels_key="cell_type")  # doctest: +SKIP
    """
    check_key(key_added)
    check_symbols(gene_symbols, adata, reference)
    settings = settings_for(
        "anmf",
        flavor,
        n_neighbors=n_neighbors,
        sparsity_weight=sparsity_weight,
        marker_weight=marker_weight,
        label_weight=label_weight,
        graph_weight=graph_weight,
        n_top_genes=n_top_genes,
        max_iter=max_iter,
        tol=tol,
    )
    source = Source(layer, use_raw, values, gene_symbols)
    query = read_expression(adata, source, device)
    read_groups(adata, batch_key, "batch_key")
    evidence = read_evidence(
        adata,
        query,
        markers=markers,
        labels_key=labels_key,
        reference=reference,
        reference_labels_key=reference_labels_key,
        reference_source=Source(reference_layer, gene_symbols=gene_symbols),
    )
    if not evidence.types:
        raise ValueError("Nothing names a type. Pass markers, a labels_key that labels some cells, or a reference.")
    if neighbors_key is not None and reference is not None:
        raise ValueError("A stored graph lacks the reference's cells. Leave out neighbors_key.")
    links = None if neighbors_key is None else stored_graph(adata, neighbors_key, query.kept)
    with progress_bar("Annotating") as progress:
        stop = Stop(settings["max_iter"], settings["tol"], progress)
        mask = query.masked_genes(adata, mask_var)
        columns, result = fit_published(query, evidence, mask, links, settings, np.random.default_rng(rng), stop)

    empty = query.empty_in(columns)
    scores = query.by_obs(result.scores[: query.kept.sum()]) * ~empty[:, None]
    codes = np.where(empty, -1, scores.argmax(axis=1))
    adata = destination(adata, copy)
    write_fit(
        adata,
        key_added,
        "anmf",
        factors=evidence.types,
        scores=scores,
        loadings=query.by_var(columns, result.loadings),
        used=query.by_var(columns, np.ones(len(columns), bool)),
        empty=empty,
        markers=None if evidence.markers is None else query.by_var(np.arange(len(query.genes)), evidence.markers),
        obs={
            "": named_categories(codes, evidence.types),
            "_confidence": scores.max(axis=1) / (scores.sum(axis=1) + empty),
        },
        record={
            **history(result),
            "params": {"flavor": flavor, **settings, **source.params, "labels_key": labels_key},
            **evidence.record,
        },
    )
    return adata if copy else None
