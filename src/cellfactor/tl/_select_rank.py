from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from cellfactor._docs import shared_arguments
from cellfactor._messages import progress_bar, warn
from cellfactor._results import check_key, destination, storable
from cellfactor.input._expression import Source, check_symbols, read_expression
from cellfactor.input._selection import excess_variation, top_genes
from cellfactor.input._sketch import draw_sketch
from cellfactor.kernels import single_threaded_blas
from cellfactor.solvers import Stop, check_rank, held_out_likelihoods

if TYPE_CHECKING:
    from collections.abc import Iterable

    from anndata import AnnData
    from numpy.typing import ArrayLike

    from cellfactor.input._expression import Values

_RANKS = (*range(2, 13), 14, 16, 20, 25, 30)
_FEWEST = 10


@shared_arguments
@single_threaded_blas()
def select_rank(
    adata: AnnData,
    ranks: Iterable[int] | None = None,
    *,
    n_top_genes: int = 2000,
    layer: str | None = None,
    use_raw: bool = False,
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
    check_key(key_added)
    check_symbols(gene_symbols, adata)
    source, generator = Source(layer, use_raw, values, gene_symbols), np.random.default_rng(rng)
    cells = read_expression(adata, source, device, needs_counts=True)
    cells = cells.take_own_rows(draw_sketch(cells, generator)).persisted()
    columns = top_genes(excess_variation(cells.counts), cells.genes, n_top_genes, cells.masked_genes(adata, mask_var))
    matrix = cells.counts.take_columns(columns).persist()
    if min(matrix.shape) < _FEWEST:
        raise ValueError(f"Holding data out needs {_FEWEST} rows and {_FEWEST} genes with counts, not {matrix.shape}.")
    shape = (matrix.shape[0] * 4 // 5, matrix.shape[1] * 4 // 5)
    if ranks is None:
        ranks = [rank for rank in _RANKS if rank <= min(shape)]
    if isinstance(ranks, int | np.integer) or not (ranks := sorted(set(ranks))):
        raise ValueError("ranks must list the ranks to try, such as range(2, 20).")
    for rank in ranks:
        check_rank(rank, shape, ("training rows", "training genes"), "Lower the ranks")
    with progress_bar("Trying ranks") as progress:
        table = held_out_likelihoods(matrix, ranks, generator, Stop(max_iter, tol, progress))

    gaps = table[table.mean(axis=1).argmax()] - table
    errors = gaps.std(axis=1) / np.sqrt(table.shape[1])
    best = int(ranks[np.argmax(gaps.mean(axis=1) <= errors)])
    if best == ranks[-1] and len(ranks) > 1:
        warn(f"The likelihood still rises at {best}, the largest rank tried. Try larger ones, or take the elbow.")
    adata = destination(adata, copy)
    adata.uns[key_added] = {
        "best": best,
        "ranks": np.array(ranks),
        "log_likelihood": table.mean(axis=1),
        "standard_error": errors,
        "params": storable({"n_top_genes": n_top_genes, "max_iter": max_iter, "tol": tol, **source.params}),
    }
    return adata if copy else None
