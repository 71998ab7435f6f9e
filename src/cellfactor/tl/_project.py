from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from anndata import AnnData

from cellfactor._docs import shared_arguments
from cellfactor._messages import progress_bar, warn
from cellfactor.input import (
    Source,
    check_features,
    check_objects,
    column_keys,
    match_model,
    read_expression,
    read_representation,
    read_sample,
    read_space,
    section_key,
)
from cellfactor.kernels import single_threaded_blas
from cellfactor.results import (
    SavedModel,
    check_target,
    destination,
    read_record,
    stored_gene_names,
    stored_model,
    write_result,
)

if TYPE_CHECKING:
    from collections.abc import Sequence

    from cellfactor.input import Orthologues, Values


@shared_arguments
@single_threaded_blas()
def project(
    adata: AnnData,
    reference: AnnData | SavedModel,
    *,
    key: str | None = None,
    orthologues: Orthologues | None = None,
    batch_key: str | Sequence[str] | None = None,
    spatial_key: str | None = None,
    library_key: str | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    values: Values = "auto",
    gene_symbols: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
    rng: int | np.random.Generator | None = 0,
    device: Literal["cpu", "cuda"] | None = None,
    max_iter: int = 100,
    tol: float = 1e-4,
) -> AnnData | None:
    """Apply a fit of any tool to new cells or spots, to give them the same factors.

    Loadings stay fixed. A default annotation, or a deconvolution with named types, judges the new data by what it
    learned instead, so that a type that it never saw is `"Unknown"`. So is tissue unlike any of a fit's domains.

    Genes are matched by name. Those that `adata` lacks are left out, not read as zeros; it must have a fifth of them.

    Parameters
    ----------
    adata
        The new cells or spots, on a scale that the tool takes.
    reference
        A model from :func:`~cellfactor.read_model`, or an object that holds a fit. Only its `uns` is read, so it may
        have been subset.
    key
        The fit's `key_added`. It can be left out where there is only one fit.
    batch_key
        For an embedding: the columns of `obs` with new batches to align to the fit. By default the fit's own. Cells
        that are like one of the fit's batches are corrected as that was, whatever their batch is called.
    spatial_key
        For spots: the entry of `obsm` with the coordinates. By default the fit's own; a deconvolution can do without.
    library_key
        For spots: the column of `obs` that names each spot's section. By default the fit's own.
    key_added
        The stem of every slot that is written. By default `key`.
    {shared}

    Returns
    -------
    A copy if `copy` is set, else `None`. It writes the slots of the tool that made the fit, and lists the genes that
    were left out in `uns[key]["missing_genes"]`.

    Examples
    --------
    >>> cf.tl.gpnmf(atlas)  # doctest: +SKIP
    >>> cf.tl.project(new_cells, atlas)  # new_cells.obsm["X_gpnmf"]  # doctest: +SKIP
    """
    if not isinstance(reference, AnnData | SavedModel):
        raise TypeError(
            f"reference must be a fitted AnnData or a model, not {type(reference).__name__}. "
            "For a file, pass cf.read_model(path)."
        )
    check_objects(adata, gene_symbols=gene_symbols)
    key, record = read_record(reference.uns, key)
    check_target(adata, key_added := key_added or key, record["tool"], copy)
    model, params = stored_model(record), dict(record["params"])
    source = Source(layer, use_raw, values, gene_symbols)
    data = read_expression(adata, source, device, needs_counts=model.needs_counts, features=model.genes)
    model, notes = match_model(model, stored_gene_names(record), data, orthologues)
    model = replace(model, settings=replace(model.settings, max_iter=max_iter, tol=tol))
    is_batched = batch_key is not None or "batch_key" in params
    for name, given, slot in [
        ("batch_key", batch_key, adata.obs),
        ("spatial_key", spatial_key, adata.obsm),
        ("library_key", library_key, adata.obs),
    ]:
        is_there = all(column in slot for column in column_keys(params.get(name)))
        params[name] = params.get(name) if given is None and is_there else given
    params["library_key"] = section_key(adata, params["library_key"])
    if model.tool == "domains":  # which have no meaning without positions
        params["spatial_key"] = params["spatial_key"] or "spatial"
    mixes = model.uses_space and params["spatial_key"] is not None
    space = read_space(adata, data.expression.kept, params["spatial_key"], params["library_key"], None, needed=mixes)
    sample = replace(read_sample(adata, data, batch_key=params["batch_key"], space=space), is_batched=is_batched)

    if (use_rep := params.get("use_rep")) is not None:
        sample = replace(sample, representation=(own := read_representation(adata, use_rep, data.expression.kept)))
        check_features(own, list(record["model"]["features"]), use_rep)
    with progress_bar("Projecting") as progress:
        result = model.project(sample, np.random.default_rng(rng), model.settings.stop(progress))

    if (
        model.tool == "domains"
        and len(model.factors) > 1
        and (unknown := 1 - result.scores[~result.empty].any(axis=1).mean()) > 0.5
    ):
        warn(f"{unknown:.0%} of the spots are unlike the fit's tissue, and Unknown. Fit both slides together instead.")
    adata = destination(adata, copy)
    params |= {
        **data.source.params,
        "rng": rng,
        **dict.fromkeys(["labels_key", "neighbors_key", "mixing_key", "groupby"]),
    }
    write_result(adata, key_added, result, data.genes, params, notes=notes)
    return adata if copy else None
