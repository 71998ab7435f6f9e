from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cellfactor.results import read_fit

if TYPE_CHECKING:
    from anndata import AnnData
    from numpy.typing import NDArray

    from cellfactor.results import Fit


def top_genes(adata: AnnData, key: str | None = None, *, n_genes: int = 10) -> pd.DataFrame:
    """List each factor's most specific genes: those with high loadings that other factors lack.

    Parameters
    ----------
    adata
        An object fitted by any tool.
    key
        The stem under which the fit is stored. It can be left out where there is only one.
    n_genes
        How many genes to list for each factor. Genes with no loading in it are never listed.

    Returns
    -------
    A row for each factor and gene, ranked by `score`. An annotation's unknown populations
    follow its types, as `"Unknown 1"` and so on.

    `factor`, `gene`
        Their names. Genes have the names that the fit used, so symbols if it had `gene_symbols`.
    `rank`
        The gene's place in the factor, from 1.
    `loading`
        As in `varm`.
    `specificity`
        The factor's share of the gene, from 0 to 1, once every factor's loadings are scaled to the same sum.
    `score`
        `loading**0.25 * specificity`, over that of the factor's first gene.

    Examples
    --------
    >>> slide = cf.datasets.simulate_spots()
    >>> cf.tl.snmf_deconvolve(slide, 5)
    >>> cf.get.top_genes(slide, n_genes=3).shape
    (15, 6)
    """
    check_n_genes(n_genes)
    fit = read_fit(adata, key).with_unknown_populations()
    rankings, specificity, scores = rank_genes(fit)
    rankings = [ranking[:n_genes] for ranking in rankings]
    genes = np.concatenate(rankings)
    factors = np.repeat(np.arange(len(rankings)), [len(ranking) for ranking in rankings])
    return pd.DataFrame(
        {
            "factor": pd.Categorical.from_codes(factors, pd.Index(fit.factors)),
            "gene": fit.genes[genes],
            "rank": np.concatenate([np.arange(len(ranking)) + 1 for ranking in rankings]),
            "loading": fit.loadings[genes, factors],
            "specificity": specificity[genes, factors],
            "score": scores[genes, factors],
        }
    )


def check_n_genes(n_genes: int) -> None:
    """Refuse what is no length for a list."""
    if not isinstance(n_genes, Integral) or n_genes < 1:
        raise ValueError(f"n_genes is {n_genes!r}. Pass a whole number, 1 or more.")


def rank_genes(fit: Fit) -> tuple[list[NDArray[np.intp]], NDArray[np.float64], NDArray[np.float64]]:
    """Return each factor's genes, best first, and the specificities and scores (genes by factors)."""
    # Rows that repeat a symbol repeat its loadings too.
    repeated = pd.DataFrame({"gene": fit.genes, "used": fit.used}).duplicated().to_numpy()
    loadings = fit.loadings.astype(np.float64) * ~repeated[:, None]
    if not loadings.any():
        raise ValueError(
            f"No gene of this object has a loading in the fit {fit.key!r}. Do this before subsetting genes."
        )
    # A factor's scale is arbitrary, or is its cells' size, and would make all of a large one's genes look specific.
    tiny = np.finfo(np.float64).tiny
    profiles = loadings / (loadings.sum(axis=0) + tiny)
    specificity = profiles / (profiles.sum(axis=1, keepdims=True) + tiny)
    # Loadings span orders of magnitude, so under a higher power ribosomal genes lead. Specificity alone favours noise.
    scores = loadings**0.25 * specificity
    scores /= scores.max(axis=0) + tiny
    return [np.argsort(-own, kind="stable")[: np.count_nonzero(own)] for own in scores.T], specificity, scores
