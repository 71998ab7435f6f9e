from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from cellfactor._docs import shared_arguments
from cellfactor._messages import progress_bar, some, warn
from cellfactor._results import check_key, destination, history, read_record
from cellfactor.input._columns import read_groups
from cellfactor.input._expression import Source, check_symbols, read_expression
from cellfactor.input._genes import pair_genes, read_orthologues, symbols_hint
from cellfactor.input._space import read_geometry
from cellfactor.kernels import single_threaded_blas
from cellfactor.solvers import Stop
from cellfactor.tl._anmf.model import calls, score_cells
from cellfactor.tl._embed.default import place_cells
from cellfactor.tl._embed.family import project_family
from cellfactor.tl._snmf.default import place_spots
from cellfactor.tl._snmf.model import proportions_and_columns
from cellfactor.tl._store import store

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData
    from numpy.typing import NDArray

    from cellfactor.input._expression import Expression, Values
    from cellfactor.input._genes import Orthologues

_BY_GENE = {"genes", "loadings", "spreads", "nuisance", "weights", "dispersion", "means", "axes"}
_LEAST_OVERLAP = 0.2


@shared_arguments
@single_threaded_blas()
def project(
    adata: AnnData,
    reference: AnnData,
    *,
    key: str | None = None,
    orthologues: Orthologues | None = None,
    batch_key: str | None = None,
    spatial_key: str | None = None,
    library_key: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    values: Values = "auto",
    gene_symbols: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
    rng: int | np.random.Generator | None = 0,
    device: Literal["cpu", "cuda"] | None = None,
    max_iter: int = 100,
    tol: float = 1e-4,
) -> AnnData | None:
    """Apply a fit of any tool to new cells or spots, with its loadings fixed.

    Genes are matched by name. Those that `adata` lacks are left out, not read as zeros; it must have a fifth of them.

    Parameters
    ----------
    adata
        The new cells or spots, on a scale that the tool takes.
    reference
        An object that holds a fit. Only its `uns` is read, so it may have been subset, or read from a file.
    key
        The fit's `key_added`. It can be left out where there is only one fit.
    batch_key
        For an embedding: the column of `obs` with the batches to correct for. By default the fit's own, if it had one.
    spatial_key
        For a deconvolution: the entry of `obsm` with the coordinates. By default the fit's own; without it, no mixing.
    library_key
        For a deconvolution: the column of `obs` that names each spot's section. By default the fit's own.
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
    check_symbols(gene_symbols, adata, reference)
    key, record = read_record(reference, key)
    check_key(key_added := key_added or key)
    tool, factors, params = record["tool"], [str(name) for name in record["factors"]], dict(record["params"])
    source = Source(layer, use_raw, values, gene_symbols)
    rows = read_expression(adata, source, device, needs_counts=tool != "anmf")
    columns, model, missing = _shared_part(record["model"], rows, read_orthologues(orthologues))
    rows = rows.take_rows(~rows.empty_in(columns))
    params |= source.params

    def own(given: str | None, name: str, slot: Any) -> str | None:
        params[name] = given or (params.get(name) if params.get(name) in slot else None)
        return params[name]

    extra: dict[str, Any] = {}
    with progress_bar("Projecting") as progress:
        stop = Stop(max_iter, tol, progress)
        if tool == "anmf":
            result = score_cells(rows.logged(columns), model, stop)
            scores = rows.by_obs(result.scores)
            scores, extra["obs"] = scores[:, : len(factors)], calls(scores, factors)
        elif tool == "snmf":
            spatial_key, library_key = (
                own(spatial_key, "spatial_key", adata.obsm),
                own(library_key, "library_key", adata.obs),
            )
            mixes = spatial_key is not None and (params["tau"] != 1 or "tau_chosen" in params)
            geometry = read_geometry(adata, rows.kept, spatial_key or "", library_key, None, needed=mixes)
            counts = rows.counts.take_columns(columns).persist()
            result = place_spots(counts, model, geometry, params, np.random.default_rng(rng), stop)
            scores, extra["obs"] = proportions_and_columns(rows.by_obs(result.scores), factors)
        else:
            if params["flavor"] == "default":
                corrected = batch_key is not None or "batch_key" in params
                groups = read_groups(adata, own(batch_key, "batch_key", adata.obs), "batch_key", rows.kept)
                fit = place_cells(rows, columns, model, groups if corrected else None, int(params["n_neighbors"]), stop)
            else:
                fit = project_family(rows.unit_logged(columns).persist(), model["loadings"], params, stop)
            result, scores, extra["usages"] = fit.result, rows.by_obs(fit.coordinates), rows.by_obs(fit.result.scores)

    adata = destination(adata, copy)
    notes = {**history(result), "params": params, "missing_genes": missing}
    store(adata, key_added, tool, rows, columns, factors=factors, scores=scores, model=model, record=notes, **extra)
    return adata if copy else None


def _shared_part(
    model: Mapping[str, Any], rows: Expression, orthologues: Mapping[str, list[str]]
) -> tuple[NDArray[np.intp], dict[str, Any], NDArray[np.object_]]:
    """Return the data's columns that the model has, the model for those genes alone, and the genes left out."""
    genes = pd.Index(model["genes"], dtype=object)
    own, columns = pair_genes(genes, rows.genes, orthologues)
    if len(own) < max(_LEAST_OVERLAP * len(genes), model["loadings"].shape[1]):
        raise ValueError(
            f"The data has only {len(own)} of the fit's {len(genes)} genes ({some(genes[:3])}, ...): too few. "
            + (symbols_hint(genes, rows.var) or "Give both the same kind of gene name, or fit on the shared genes.")
        )
    missing = genes.delete(own)
    if len(missing):
        warn(f"{len(missing)} of the fit's {len(genes)} genes are not in the data, and are left out: {some(missing)}.")
    part = {name: value[own] if name in _BY_GENE else value for name, value in model.items()}
    if "nuisance" in model and model["nuisance"].size:
        # `I - N Nᵀ` is an inverse covariance, so genes must be dropped from the covariance and not from it.
        variances, axes = np.linalg.eigh(model["nuisance"].T @ model["nuisance"])
        roots = part["nuisance"] @ axes / np.sqrt(np.maximum(1 - variances, 1e-6))
        variances, axes = np.linalg.eigh(roots.T @ roots)
        part["nuisance"] = roots @ axes / np.sqrt(1 + variances)
    return columns, part, missing.to_numpy()
