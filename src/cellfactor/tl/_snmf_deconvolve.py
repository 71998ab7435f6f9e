from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from cellfactor._docs import shared_arguments
from cellfactor._messages import progress_bar
from cellfactor._results import check_key, destination, history, numbered_factors
from cellfactor.input._evidence import read_evidence
from cellfactor.input._expression import Source, check_symbols, read_expression
from cellfactor.input._space import check_tau, read_geometry
from cellfactor.kernels import single_threaded_blas
from cellfactor.solvers import Mixing, Stop, check_rank
from cellfactor.tl._presets import settings_for
from cellfactor.tl._snmf.default import choose_genes, fit_count_model
from cellfactor.tl._snmf.model import proportions_and_columns
from cellfactor.tl._snmf.paper import counted_genes, fit_published
from cellfactor.tl._store import store

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import ArrayLike

    from cellfactor.input._expression import Values
    from cellfactor.input._genes import Orthologues
    from cellfactor.input._marker_table import Markers


@shared_arguments
@single_threaded_blas()
def snmf_deconvolve(
    adata: AnnData,
    n_components: int | None = None,
    *,
    markers: Markers | str | None = None,
    reference: AnnData | None = None,
    reference_labels_key: str | None = None,
    reference_layer: str | None = None,
    orthologues: Orthologues | None = None,
    tau: float | Literal["auto"] | None = None,
    spatial_key: str = "spatial",
    library_key: str | None = None,
    mixing_key: str | None = None,
    flavor: Literal["default", "paper"] = "default",
    loss: Literal["poisson", "gamma_poisson"] | None = None,
    n_starts: int | None = None,
    n_top_genes: int | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    values: Values = "auto",
    mask_var: str | ArrayLike | None = None,
    gene_symbols: str | None = None,
    key_added: str = "snmf",
    copy: bool = False,
    rng: int | np.random.Generator | None = 0,
    device: Literal["cpu", "cuda"] | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
) -> AnnData | None:
    """Find each spot's cell types, with no prior knowledge, with markers, or with a reference.

    With a reference the proportions are shares of cells. Otherwise they are shares of RNA.

    Parameters
    ----------
    adata
        Spots by genes: counts.
    n_components
        The number of types. With markers or a reference it is optional, and any above the number of named types are
        free factors, which take up what those lack.
    tau
        How far a spot's own counts decide its proportions, against its neighbours' (τ). 1 turns mixing off, and
        `"auto"`, the default, chooses from the data. In the paper flavor, the mean diagonal of the mixing matrix.
    mixing_key
        A stored mixing matrix or squidpy graph, to use in place of the coordinates.
    flavor
        `"paper"` is SNMF as published. Settings left at `None` come from the flavor.
    loss
        `"poisson"`, the default, which gives the most expressed genes less weight, or `"gamma_poisson"`, with each
        gene's dispersion estimated.
    n_starts
        The number of random starts. Paper flavor only.
    {shared}

    Returns
    -------
    A copy if `copy` is set, else `None`. It writes:

    `obsm["snmf_proportions"]`
        A table of spots by types, whose rows sum to one.
    `obs["snmf"]`, `obs["snmf_entropy"]`
        The dominant type, and the entropy of the proportions in nats.
    `obs["snmf_empty"]`
        Whether the spot has no counts in the genes of the fit. It then has equal proportions and the type `"Unknown"`.
    `varm["snmf_loadings"]`, `var["snmf_used"]`
        The loadings, and the genes of the fit.
    `uns["snmf"]`
        `params` (with the `tau` that was used), `factors`, `loss_history`, `n_iter` and `converged`.

    Examples
    --------
    >>> cf.tl.snmf_deconvolve(slide, 7)  # doctest: +SKIP
    >>> cf.tl.snmf_deconvolve(slide, reference=cells, reference_labels_key="cell_type")  # doctest: +SKIP
    """
    check_key(key_added)
    check_symbols(gene_symbols, adata, reference)
    settings = settings_for(
        "snmf", flavor, tau=tau, loss=loss, n_starts=n_starts, n_top_genes=n_top_genes, max_iter=max_iter, tol=tol
    )
    if loss not in {None, "poisson", "gamma_poisson"}:
        raise ValueError(f"loss={loss!r} is not known. Use 'poisson' or 'gamma_poisson'.")
    if flavor == "paper" and (markers is not None or reference is not None):
        raise ValueError("flavor='paper' takes neither markers nor a reference. Use the default flavor.")
    if flavor == "paper" or settings["tau"] != "auto":
        check_tau(settings["tau"])
    source = Source(layer, use_raw, values, gene_symbols)
    spots = read_expression(adata, source, device, needs_counts=True)
    evidence = read_evidence(
        adata,
        spots,
        markers=markers,
        reference=reference,
        reference_labels_key=reference_labels_key,
        reference_source=Source(reference_layer, values=values, gene_symbols=gene_symbols),
        orthologues=orthologues,
        needs_counts=True,
    )
    factors = _name_factors(evidence.types, n_components)
    mask = spots.masked_genes(adata, mask_var)
    columns = (
        counted_genes(spots, mask)
        if flavor == "paper"
        else choose_genes(spots, evidence, mask, settings["n_top_genes"])
    )
    spots = spots.take_rows(~spots.empty_in(columns))
    # Only free factors have to be learned from the spots.
    n_spots = spots.counts.shape[0] + len(evidence.types)
    check_rank(len(factors), (n_spots, len(columns)), ("spots", "genes"), "Ask for fewer types")
    geometry = read_geometry(adata, spots.kept, spatial_key, library_key, mixing_key, needed=settings["tau"] != 1)
    if tau is None and geometry.stored_tau is not None:
        settings["tau"] = geometry.stored_tau
    counts, generator = spots.counts.take_columns(columns).persist(), np.random.default_rng(rng)
    with progress_bar("Deconvolving") as progress:
        stop = Stop(settings["max_iter"], settings["tol"], progress)
        if flavor == "paper":
            mixing = Mixing(geometry.mixing(settings["tau"]), counts.device)
            fit = fit_published(counts, len(factors), mixing, settings["n_starts"], generator, stop)
        else:
            fit = fit_count_model(counts, columns, evidence, len(factors), geometry, settings, generator, stop)

    proportions, obs = proportions_and_columns(spots.by_obs(fit.result.scores), factors)
    keys = {"spatial_key": spatial_key, "library_key": library_key, "mixing_key": mixing_key}
    params = {"flavor": flavor, "n_components": len(factors), **settings, **source.params, **keys}
    adata = destination(adata, copy)
    store(
        adata,
        key_added,
        "snmf",
        spots,
        columns,
        factors=factors,
        scores=proportions,
        model=fit.model,
        markers=evidence.markers_by_var(spots, len(factors)),
        obs=obs,
        record={**history(fit.result), "params": params, **evidence.record},
    )
    return adata if copy else None


def _name_factors(types: list[str], n_components: int | None) -> list[str]:
    if n_components is None:
        if not types:
            raise ValueError("Pass n_components, the number of cell types, or else markers or a reference.")
        return types
    check_rank(n_components)
    if n_components < len(types):
        raise ValueError(f"n_components={n_components} is fewer than the {len(types)} named types. Leave it out.")
    return [*types, *numbered_factors(n_components - len(types), types)]
