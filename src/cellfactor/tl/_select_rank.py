from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Literal

import numpy as np

from cellfactor._docs import shared_arguments
from cellfactor._messages import progress_bar, warn
from cellfactor.input import Source, check_objects, masked_names, read_expression, read_sample
from cellfactor.kernels import single_threaded_blas
from cellfactor.methods.rank import rank_curve
from cellfactor.results import check_target, destination, storable
from cellfactor.solvers import Stop

if TYPE_CHECKING:
    from collections.abc import Iterable

    from anndata import AnnData
    from numpy.typing import ArrayLike

    from cellfactor.input import Values


@shared_arguments
@single_threaded_blas()
def select_rank(
    adata: AnnData,
    ranks: Iterable[int] | None = None,
    *,
    n_top_genes: int = 2000,
    layer: str | None = None,
    use_raw: bool | None = None,
    values: Values = "auto",
    mask_var: str | ArrayLike | None = None,
    gene_symbols: str | None = None,
    key_added: str = "rank",
    copy: bool = False,
    rng: int | np.random.Generator | None = 0,
    device: Literal["cpu", "cuda"] | None = None,
    max_iter: int = 100,
    tol: float = 1e-4,
) -> AnnData | None:
    """Choose the number of factors for cells or spots, by the likelihood of held-out counts.

    Loadings are learned on four fifths of the rows. In each other row, every gene is predicted from scores that were
    fitted without it. The best rank is the smallest that comes within one standard error of the highest likelihood.

    Parameters
    ----------
    adata
        Cells or spots by genes: counts.
    ranks
        The ranks to try. By default 16 of them, from 2 to 30.
    {shared}

    Returns
    -------
    A copy if `copy` is set, else `None`. It writes:

    `uns["rank"]`
        `best`; the curve, as `ranks`, `log_likelihood` (for a row, up to a constant) and `standard_error` (of the
        difference from the highest); and `params`.

    Examples
    --------
    >>> cf.tl.select_rank(adata, range(4, 20, 2))  # doctest: +SKIP
    >>> cf.tl.gpnmf(adata, adata.uns["rank"]["best"])  # doctest: +SKIP
    """
    check_objects(adata, gene_symbols=gene_symbols)
    check_target(adata, key_added, "rank", copy)
    source, features = Source(layer, use_raw, values, gene_symbols), masked_names(adata, mask_var, gene_symbols)
    data = read_expression(adata, source, device, needs_counts=True, needs_all_genes=False, features=features)
    sample = read_sample(adata, data, mask_var=mask_var)

    with progress_bar("Trying ranks") as progress:
        curve = rank_curve(sample, ranks, n_top_genes, np.random.default_rng(rng), Stop(max_iter, tol, progress))
    if curve.best == curve.ranks[-1] and len(curve.ranks) > 1:
        warn(f"The likelihood still rises at {curve.best}, the largest rank tried. Try larger ones, or take the elbow.")

    adata = destination(adata, copy)
    params = {"n_top_genes": n_top_genes, "max_iter": max_iter, "tol": tol, **data.source.params}
    adata.uns[key_added] = {**asdict(curve), "params": storable(params)}
    return adata if copy else None
