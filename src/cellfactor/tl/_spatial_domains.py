from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Literal

import numpy as np

from cellfactor._docs import shared_arguments
from cellfactor._messages import progress_bar, warn
from cellfactor.input import (
    Source,
    check_objects,
    masked_names,
    read_expression,
    read_representation,
    read_sample,
    read_space,
    section_key,
)
from cellfactor.kernels import MAX_FACTORS, single_threaded_blas
from cellfactor.methods import choose_flavor, domains
from cellfactor.results import check_target, destination, write_result

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import ArrayLike

    from cellfactor.input import Values

_FEWEST_SPOTS = 10


@shared_arguments
@single_threaded_blas()
def spatial_domains(
    adata: AnnData,
    n_domains: int | None = None,
    *,
    use_rep: str | None = None,
    spatial_key: str = "spatial",
    library_key: str | None = None,
    n_top_genes: int | None = None,
    layer: str | None = None,
    use_raw: bool | None = None,
    values: Values = "auto",
    mask_var: str | ArrayLike | None = None,
    gene_symbols: str | None = None,
    key_added: str = "domain",
    copy: bool = False,
    rng: int | np.random.Generator | None = 0,
    device: Literal["cpu", "cuda"] | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
) -> AnnData | None:
    """Divide a slide into layers, regions or niches: places whose surroundings are alike.

    How far each spot is averaged with those around it comes from the data. Tissue with no spatial pattern is one
    domain, with a confidence of zero and a warning.

    Parameters
    ----------
    adata
        Spots, bins or cells by genes: counts. With `use_rep`, log-normalised values will do.
    n_domains
        The number of domains. By default, as many as are clearly distinct or explain much, up to 24.
    use_rep
        What to compare in place of the genes: a column of `obs` with cell types, or an entry of `obsm` such as
        `"snmf_proportions"`. The genes then only describe the domains.
    library_key
        The column of `obs` that names each spot's section. All sections get the same domains, and what the tissue
        that they share shows to be batch is left out.
    {shared}

    Returns
    -------
    A copy if `copy` is set, else `None`. It writes:

    `obs["domain"]`
        `"domain_1"` and so on, the largest first.
    `obs["domain_confidence"]`
        The probability that the spot would have this domain were there no noise. It is low at borders.
    `obsm["domain_probabilities"]`
        That probability for every domain.
    `obs["domain_empty"]`
        Whether the spot has no counts, or lies off the tissue by `obs["in_tissue"]`. Its domain is then `"Unknown"`.
    `varm["domain_loadings"]`, `var["domain_used"]`
        Each variable gene's share of each domain's counts, and which genes those are.
    `uns["domain"]`
        `params`, `factors`, `loss_history`, `n_iter` and `converged`. `pooled_spots` says over how many spots each was
        averaged.

    Examples
    --------
    >>> cf.tl.spatial_domains(slide, 7)  # doctest: +SKIP
    >>> cf.tl.spatial_domains(cells, use_rep="cell_type", key_added="niche")  # doctest: +SKIP
    """
    check_objects(adata, gene_symbols=gene_symbols)
    check_target(adata, key_added, "domains", copy)
    flavor = "default" if use_rep is None else "niches"
    chosen = choose_flavor(domains.FLAVORS, flavor, n_top_genes=n_top_genes, max_iter=max_iter, tol=tol)
    source, features = Source(layer, use_raw, values, gene_symbols), masked_names(adata, mask_var, gene_symbols)
    data = read_expression(
        adata, source, device, needs_counts=use_rep is None, needs_all_genes=False, features=features
    )
    kept, library_key = data.expression.kept, section_key(adata, library_key)
    _check_count(n_domains, int(kept.sum()))
    space = read_space(adata, kept, spatial_key, library_key, None, needed=True)
    sample = read_sample(adata, data, mask_var=mask_var, space=space)
    if use_rep is not None:
        sample = replace(sample, representation=read_representation(adata, use_rep, kept))
    with progress_bar("Finding domains") as progress:
        result = chosen.model.fit(sample, n_domains, chosen.settings, np.random.default_rng(rng), progress)

    found = len(result.model.factors)
    if not result.confidence.any():
        warn("Neighbours are no more alike than any two spots, so there are no domains. Check the coordinates.")
    elif n_domains is not None and found < n_domains:
        warn(f"Only {found} of the {n_domains} domains have any spots.")
    adata = destination(adata, copy)
    keys = {"use_rep": use_rep, "spatial_key": spatial_key, "library_key": library_key, "mask_var": mask_var}
    write_result(adata, key_added, result, data.genes, {**data.source.params, **keys, "n_domains": found, "rng": rng})
    return adata if copy else None


def _check_count(n_domains: int | None, n_spots: int) -> None:
    if n_spots < _FEWEST_SPOTS:
        raise ValueError(f"Only {n_spots} spots have counts. Domains need at least {_FEWEST_SPOTS}: pass more of them.")
    most = min(n_spots // 2, MAX_FACTORS)
    is_whole = isinstance(n_domains, Integral) and not isinstance(n_domains, bool)
    if n_domains is not None and not (is_whole and 2 <= n_domains <= most):
        raise ValueError(f"n_domains must be a whole number from 2 to {most}, not {n_domains!r}. Or leave it out.")
