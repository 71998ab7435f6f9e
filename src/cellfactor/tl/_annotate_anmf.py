from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from cellfactor._docs import shared_arguments
from cellfactor._messages import progress_bar
from cellfactor.input import Source, check_objects, lookup, masked_names, read_evidence, read_expression, read_sample
from cellfactor.kernels import single_threaded_blas
from cellfactor.methods import annotation, choose_flavor
from cellfactor.results import check_target, destination, write_result

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from numpy.typing import ArrayLike

    from cellfactor.input import Orthologues, Tree, Values
    from cellfactor.markers import Markers


@shared_arguments
@single_threaded_blas()
def annotate_anmf(
    adata: AnnData,
    markers: Markers | str | None = None,
    *,
    labels_key: str | None = None,
    reference: AnnData | pd.DataFrame | None = None,
    reference_labels_key: str | Sequence[str] | None = None,
    reference_layer: str | None = None,
    reference_batch_key: str | None = None,
    hierarchy: Tree | None = None,
    groupby: str | None = None,
    orthologues: Orthologues | None = None,
    batch_key: str | Sequence[str] | None = None,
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
    use_raw: bool | None = None,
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
        A column of `obs` with the types of some cells. Missing values, `"Unknown"`, `"NA"` and the like are no label.
    reference_labels_key
        The column of `reference.obs` with the cell types, or several from coarse to fine, which make a hierarchy.
    reference_batch_key
        The column of `reference.obs` that names each cell's study, where the reference joins several.
    hierarchy
        Each parent's subtypes, to any depth. Where subtypes cannot be told apart, the call is their parent.
    groupby
        A column of `obs` with clusters, each of which is to get one name.
    batch_key
        The column or columns of `obs` that name each cell's batch, so that evidence carries between batches.
    flavor
        `"paper"` is scANMF as published. Settings left at `None` come from the flavor.
    n_neighbors
        The neighbours that each cell is averaged with, to find populations: by default 15, or fewer among under 375
        cells. In the paper flavor, those in its graph (K).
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
    `obs["anmf_confidence"]`
        The probability of that call.
    `obs["anmf_population"]`
        The call, with the unknown populations numbered by size: `"Unknown 1"` and so on.
    `obs["anmf_group"]`
        With `groupby`: the one name of the cell's cluster.
    `obs["anmf_disputed"]`
        With `labels_key`: whether the model would give a labelled cell another type.
    `obs["anmf_empty"]`
        Whether the cell has no counts in the genes of the fit.
    `obsm["anmf_probabilities"]`
        A table of cells by the finest types and `"Unknown"`, whose rows sum to one.
    `obsm["X_anmf"]`, `varm["anmf_loadings"]`
        The scores and loadings, with a column for each type in `uns["anmf"]["factors"]`. The scores are the types'
        probabilities, and the loadings their mean log-normalised profiles.
    `varm["anmf_markers"]`, `var["anmf_used"]`
        The markers as matched, if any were given, and the genes of the fit.
    `uns["anmf"]`
        `params`, `loss_history`, `n_iter`, `converged`, `marker_matches`, `missing_markers`, and in `dropped_types`
        the types that no cell was given.

    The paper flavor has no probabilities or populations. Its scores are the paper's `H`, and its confidence is a
    share of them.

    Examples
    --------
    >>> cf.tl.annotate_anmf(adata, {"B": ["CD79A", "MS4A1"], "NK": ["GNLY", "NKG7"]})  # doctest: +SKIP
    >>> cf.tl.annotate_anmf(adata, reference=atlas, reference_labels_key="cell_type")  # doctest: +SKIP
    """
    is_table = isinstance(reference, pd.DataFrame)
    check_objects(adata, reference, gene_symbols)
    check_target(adata, key_added, "anmf", copy)
    chosen = choose_flavor(
        annotation.FLAVORS,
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
    extras = {
        "batch_key": batch_key,
        "reference_batch_key": reference_batch_key,
        "hierarchy": hierarchy,
        "groupby": groupby,
        "a table as reference": is_table or None,
        "several reference_labels_key": None if isinstance(reference_labels_key, str) else reference_labels_key,
    }
    if flavor == "paper" and (unused := [name for name, value in extras.items() if value is not None]):
        raise ValueError(f"flavor='paper' has no use for {unused[0]}. Leave it out, or use the default flavor.")
    source, features = Source(layer, use_raw, values, gene_symbols), masked_names(adata, mask_var, gene_symbols)
    data = read_expression(adata, source, device, features=features)
    sample = read_sample(
        adata, data, batch_key=batch_key, neighbors_key=neighbors_key, mask_var=mask_var, groupby=groupby
    )
    labels = None if labels_key is None else lookup(adata.obs, labels_key, "labels_key", "adata.obs")
    evidence, notes = read_evidence(
        adata,
        data.genes.names,
        data.expression.counts.device.name,
        markers=markers,
        labels=None if labels is None else labels[sample.expression.kept],
        reference=reference,
        reference_labels_key=reference_labels_key,
        reference_batch_key=reference_batch_key,
        hierarchy=hierarchy,
        reference_source=Source(reference_layer, gene_symbols=gene_symbols),
        orthologues=orthologues,
    )
    if not evidence.types:
        raise ValueError("Nothing names a type. Pass markers, a labels_key that labels some cells, or a reference.")

    with progress_bar("Annotating") as progress:
        result = chosen.model.fit(sample, evidence, chosen.settings, np.random.default_rng(rng), progress)

    adata = destination(adata, copy)
    keys = {"labels_key": labels_key, "batch_key": batch_key, "neighbors_key": neighbors_key, "mask_var": mask_var}
    params = {
        **data.source.params,
        **keys,
        "reference_labels_key": reference_labels_key,
        "reference_batch_key": reference_batch_key,
        "groupby": groupby,
        "rng": rng,
    }
    markers_by_type = (
        None if evidence.markers is None else evidence.markers[:, np.isin(evidence.types, result.model.factors)]
    )
    write_result(adata, key_added, result, data.genes, params, markers=markers_by_type, notes=notes)
    return adata if copy else None
