from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy.special import entr

from cellfactor._docs import shared_arguments
from cellfactor._messages import progress_bar
from cellfactor._results import check_key, destination, history, named_categories, write_fit
from cellfactor.input._columns import read_groups
from cellfactor.input._expression import Source, check_symbols, read_expression
from cellfactor.input._graphs import stored_links
from cellfactor.input._selection import top_genes
from cellfactor.input._space import mixing_from_links, read_layout
from cellfactor.kernels import single_threaded_blas
from cellfactor.solvers import Mixing, Stop, check_rank
from cellfactor.tl._presets import settings_for
from cellfactor.tl._snmf_paper import MIN_GENE_COUNTS, fit_published

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import ArrayLike

    from cellfactor.input._expression import Values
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
    tau: float | None = None,
    spatial_key: str = "spatial",
    library_key: str | None = None,
    mixing_key: str | None = None,
    flavor: Literal["default", "paper"] = "default",
    n_starts: int | None = None,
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
    """Find each spot's cell types.

    Parameters
    ----------
    adata
        Spots by genes: counts.
    n_components
        The number of types.
    tau
        The share of a spot that stays in place (τ); the rest mixes with nearby spots. 1 turns mixing off.
    mixing_key
        A stored mixing matrix or squidpy graph, to use in place of the coordinates.
    flavor
        `"paper"` is SNMF as published. Settings left at `None` come from the flavor.
    n_starts
        The number of random starts.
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
        `params`, `loss_history`, `n_iter` and `converged`.

    Examples
    --------
    >>> cf.tl.snmf_deconvolve(slide, 7)  # doctest: +SKIP
    """
    check_key(key_added)
    check_symbols(gene_symbols, adata)
    settings = settings_for("snmf", flavor, tau=tau, n_starts=n_starts, max_iter=max_iter, tol=tol)
    if any(argument is not None for argument in (markers, reference, reference_labels_key, reference_layer)):
        raise ValueError("SNMF as published takes neither markers nor a reference. Leave them out.")
    if n_components is None:
        raise ValueError("Pass n_components, the number of cell types.")
    source = Source(layer, use_raw, values, gene_symbols)
    spots = read_expression(adata, source, device, needs_counts=True)
    place = spots.counts.device
    totals = place.to_host(spots.counts.column_sums())
    scores = np.where(totals > MIN_GENE_COUNTS, 0.0, -np.inf)
    columns = top_genes(scores, spots.genes, len(scores), spots.masked_genes(adata, mask_var))
    empty = spots.empty_in(columns)
    spots = spots.take_rows(~empty)
    check_rank(n_components, (spots.counts.shape[0], len(columns)), ("spots", "genes"))
    if mixing_key is None:
        shares = read_layout(adata, spatial_key, library_key, spots.kept).mixing(settings["tau"])
    else:
        sections = read_groups(adata, library_key, "library_key")[0][spots.kept]
        shares = mixing_from_links(stored_links(adata, mixing_key, "mixing_key", spots.kept), sections, settings["tau"])
    with progress_bar("Deconvolving") as progress:
        stop = Stop(settings["max_iter"], settings["tol"], progress)
        matrix = spots.counts.take_columns(columns).persist()
        mixing = Mixing(shares, place)
        result = fit_published(matrix, n_components, mixing, settings["n_starts"], np.random.default_rng(rng), stop)

    factors = [f"factor_{number + 1}" for number in range(n_components)]
    proportions = spots.by_obs(result.scores.astype(np.float64), 1)
    proportions /= proportions.sum(axis=1, keepdims=True)
    adata = destination(adata, copy)
    write_fit(
        adata,
        key_added,
        "snmf",
        factors=factors,
        scores=proportions,
        loadings=spots.by_var(columns, result.loadings),
        used=spots.by_var(columns, np.ones(len(columns), bool)),
        empty=empty,
        obs={
            "": named_categories(np.where(empty, -1, proportions.argmax(axis=1)), factors),
            "_entropy": entr(proportions).sum(axis=1),
        },
        record={
            **history(result),
            "params": {
                "flavor": flavor,
                **settings,
                **source.params,
                "spatial_key": spatial_key,
                "library_key": library_key,
            },
        },
    )
    return adata if copy else None
