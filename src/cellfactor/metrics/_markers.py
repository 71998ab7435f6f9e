"""How well a fit's loadings agree with its markers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cellfactor.results import read_fit

if TYPE_CHECKING:
    from anndata import AnnData

    from cellfactor.results import Fit


def marker_shares(adata: AnnData, key: str = "anmf") -> pd.DataFrame:
    """For each type, the share of its markers whose largest loading lies on each factor.

    Only positive markers that took part in the fit count. A marker whose loadings are all zero lies on no factor,
    so a row can sum to less than one.

    Parameters
    ----------
    adata
        An object fitted with markers.
    key
        The stem under which the fit is stored.

    Returns
    -------
    A table with a row for each type that has a marker, and a column for each factor.

    Examples
    --------
    >>> cf.tl.annotate_anmf(cells, markers)
    >>> cf.metrics.marker_shares(cells).loc["B cell"].idxmax()
    'B cell'
    """
    fit = read_fit(adata, key)
    marks, peaks = _marks_and_peaks(fit)
    totals = marks.sum(axis=0)
    marked = totals > 0
    return pd.DataFrame(
        (marks.T @ peaks)[marked] / totals[marked, None],
        index=pd.Index(fit.factors, name="type")[marked],
        columns=pd.Index(fit.factors, name="factor"),
    )


def marker_accuracy(adata: AnnData, key: str = "anmf") -> float:
    """Share of the markers whose largest loading lies on a factor of one of their own types.

    Each factor is given to the type that has most markers on it, whatever the factor's name (equation 30 of the
    scANMF paper). Markers count as in :func:`marker_shares`; one that several types share counts once.

    Parameters
    ----------
    adata
        An object fitted with markers.
    key
        The stem under which the fit is stored.

    Returns
    -------
    A number between 0 and 1.

    Examples
    --------
    >>> cf.tl.annotate_anmf(cells, markers)
    >>> accuracy = cf.metrics.marker_accuracy(cells)
    """
    marks, peaks = _marks_and_peaks(read_fit(adata, key))
    owners = (marks.T @ peaks).argmax(axis=0)
    return float((marks[:, owners] * peaks).sum() / len(marks))


def _marks_and_peaks(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Two 0/1 arrays with a row for each marker: the types that it marks, and the factor on which it peaks."""
    if fit.markers is None or not (fit.markers[fit.used] > 0).any():
        raise ValueError(
            f"The fit {fit.key!r} had no positive markers, so there are none to score. Fit again with `markers=`, "
            f"or see its top genes with `cf.pl.factor_marker_heatmap(adata, key={fit.key!r}, view='loadings')`."
        )
    genes = fit.used & (fit.markers > 0).any(axis=1)
    loadings = fit.loadings[genes]
    peaks = np.eye(len(fit.factors), dtype=int)[loadings.argmax(axis=1)]
    return (fit.markers[genes] > 0).astype(int), peaks * (loadings > 0)
