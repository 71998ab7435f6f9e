from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from cellfactor._docs import shared_arguments
from cellfactor._messages import progress_bar
from cellfactor._results import check_key, destination, history
from cellfactor.input._columns import read_groups
from cellfactor.input._evidence import read_evidence
from cellfactor.input._expression import Source, check_symbols, read_expression
from cellfactor.input._graphs import stored_graph
from cellfactor.kernels import single_threaded_blas
from cellfactor.solvers import Stop
from cellfactor.tl._anmf.default import fit_anchored
from cellfactor.tl._anmf.model import calls
from cellfactor.tl._anmf.paper import fit_published
from cellfactor.tl._presets import settings_for
from cellfactor.tl._store import store

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import ArrayLike

    from cellfactor.input._expression import Values
    from cellfactor.input._genes import Orthologues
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
    orthologues: Orthologues | None = None,
    batch_key: str | None = None,
    neighbors_key: str | None = None,
    flavor: Literal["default", "paper"] = "default",
    n_neighbors: int | None = None,
    sparsity_weight: float | None = None,
    marker_weight: float | None = None,
    label_weight: float | None = None,
    reference_weight: float | None = None,
    graph_weight: float | None = None,
    search_weights: bool | None = None,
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
        The column of `obs` that names each cell's batch, so that evidence carries from one batch to the others.
    flavor
        `"paper"` is scANMF as published. Settings left at `None` come from the flavor.
    n_neighbors
        The neighbours of each cell in the graph (the paper's K).
    sparsity_weight
        The penalty on all loadings (α0). Paper flavor only.
    marker_weight
        How much the markers count beside the other evidence. In the paper flavor, the penalty on a marker's loadings
        outside its types (α).
    label_weight
        The same for the labels. In the paper flavor, the penalty on a labelled cell's scores outside its type (β).
    reference_weight
        The same for the reference. Default flavor only.
    graph_weight
        The pull between neighbours (γ). Paper flavor only.
    search_weights
        Whether to pick α, β and γ by the paper's five-fold, two-stage search, which takes 455 fits. Paper flavor only.
    {shared}

    Returns
    -------
    A copy if `copy` is set, else `None`. It writes:

    `obs["anmf"]`
        The type, or `"Unknown"`. The default flavor keeps your own labels.
    `obs["anmf_disputed"]`
        With `labels_key`: whether the model would give a labelled cell another type.
    `obs["anmf_confidence"]`
        The probability of the call. For `"Unknown"`, that of the best named type.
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
        reference_weight=reference_weight,
        graph_weight=graph_weight,
        search_weights=search_weights or None,
        n_top_genes=n_top_genes,
        max_iter=max_iter,
        tol=tol,
    )
    source = Source(layer, use_raw, values, gene_symbols)
    query = read_expression(adata, source, device)
    batches = read_groups(adata, batch_key, "batch_key", query.kept)
    if batch_key is not None and flavor == "paper":
        raise ValueError("flavor='paper' has no use for batch_key. Leave it out, or use the default flavor.")
    evidence = read_evidence(
        adata,
        query,
        markers=markers,
        labels_key=labels_key,
        reference=reference,
        reference_labels_key=reference_labels_key,
        reference_source=Source(reference_layer, gene_symbols=gene_symbols),
        orthologues=orthologues,
    )
    if not evidence.types:
        raise ValueError("Nothing names a type. Pass markers, a labels_key that labels some cells, or a reference.")
    links = None if neighbors_key is None else stored_graph(adata, neighbors_key, query.kept)
    mask, generator = query.masked_genes(adata, mask_var), np.random.default_rng(rng)
    with progress_bar("Annotating") as progress:
        stop = Stop(settings["max_iter"], settings["tol"], progress)
        if flavor == "paper":
            fit = fit_published(query, evidence, mask, links, settings, generator, stop)
        else:
            fit = fit_anchored(query, evidence, mask, links, batches, settings, generator, stop)

    n_types, empty = len(evidence.types), query.empty_in(fit.columns)
    scores = query.by_obs(fit.result.scores) * ~empty[:, None]
    labels = None if labels_key is None else query.by_obs(evidence.labels, -1)
    params = {"flavor": flavor, **settings, **source.params, "labels_key": labels_key, "batch_key": batch_key}
    adata = destination(adata, copy)
    store(
        adata,
        key_added,
        "anmf",
        query,
        fit.columns,
        factors=evidence.types,
        scores=scores[:, :n_types],
        model=fit.model,
        empty=empty,
        markers=evidence.markers_by_var(query, n_types),
        obs=calls(scores, evidence.types, labels, keep_labels=flavor == "default"),
        record={**history(fit.result), "params": params, **evidence.record},
    )
    return adata if copy else None
