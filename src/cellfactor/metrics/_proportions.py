"""How well estimated proportions agree with known ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import jensenshannon

from cellfactor._names import column_name
from cellfactor.geometry import column_directions
from cellfactor.input import TypeNames
from cellfactor.metrics._rows import aligned

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


def proportion_scores(truth: pd.DataFrame | ArrayLike, found: pd.DataFrame | ArrayLike) -> dict[str, float]:
    """Score estimated proportions against known ones.

    Columns are matched by name where both tables have the name, whatever its letter case. The others are paired so
    that their correlations have the largest sum. A column left over is compared with zeros.

    Parameters
    ----------
    truth
        Spots by types. Each row is scaled to sum to one, so numbers of cells will do. Rows of zeros are not scored.
    found
        The same spots, paired by index, by factors. Rows are scaled likewise, a row of zeros to equal shares.

    Returns
    -------
    `"r"`
        The Pearson correlation across spots, averaged over the true types. A constant column scores zero.
    `"rmse"`
        The median over spots of the root mean squared error across types.
    `"jsd"`
        The median over spots of the Jensen-Shannon divergence in bits, from 0 to 1: the square of SciPy's distance.

    Examples
    --------
    >>> cf.metrics.proportion_scores([[1, 0], [0, 1]], [[0, 1], [1, 0]])["rmse"]
    0.0
    >>> cf.metrics.proportion_scores(slide.obsm["true_proportions"], slide.obsm["snmf_proportions"])  # doctest: +SKIP
    """
    known, fitted = _checked(truth, "truth"), _checked(aligned(truth, found, "found"), "found")
    if len(known) != len(fitted):
        raise ValueError(f"`truth` has {len(known)} rows and `found` {len(fitted)}. Pass the same spots in both.")
    scored = known.any(axis=1)
    if not scored.any():
        raise ValueError("Every row of `truth` is zero. Pass proportions for at least some of the spots.")
    fitted = fitted + ~fitted.any(axis=1, keepdims=True)
    known, fitted = (values[scored] / values[scored].sum(axis=1, keepdims=True) for values in (known, fitted))

    n_types, width = known.shape[1], max(known.shape[1], fitted.shape[1])
    known, fitted = (np.pad(values, ((0, 0), (0, width - values.shape[1]))) for values in (known, fitted))
    r = column_directions(known) @ column_directions(fitted).T
    same_name = np.zeros_like(r)
    names = TypeNames()
    ours, theirs = names.add(_names(truth)), names.add(_names(found))
    same_name[: len(ours), : len(theirs)] = (ours[:, None] == theirs) & (theirs >= 0)
    # One shared name outweighs any sum of correlations.
    order = linear_sum_assignment(r + 2 * width * same_name, maximize=True)[1]
    fitted = fitted[:, order]
    with np.errstate(invalid="ignore"):  # for equal rows, rounding can put the divergence below zero under SciPy's root
        divergences = np.nan_to_num(jensenshannon(known, fitted, base=2, axis=1)) ** 2
    return {
        "r": float(r[np.arange(n_types), order[:n_types]].mean()),
        "rmse": float(np.median(np.sqrt(np.mean((known - fitted) ** 2, axis=1)))),
        "jsd": float(np.median(divergences)),
    }


def _checked(table: pd.DataFrame | ArrayLike, argument: str) -> NDArray[np.float64]:
    values = np.asarray(table)
    if values.ndim != 2 or not values.size:
        raise ValueError(f"`{argument}` has the shape {values.shape}. Pass spots by types, as in `adata.obsm`.")
    values = pd.DataFrame(values).apply(pd.to_numeric, errors="coerce").to_numpy(np.float64)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"`{argument}` has text, or missing or negative values. Pass numbers that are zero or more.")
    return values


def _names(table: pd.DataFrame | ArrayLike) -> list[str]:
    """Spell the columns alike on both sides. The numbers that pandas gives unnamed columns are no names."""
    columns = table.columns if isinstance(table, pd.DataFrame) else []
    return [column_name(name) if isinstance(name, str) else "" for name in columns]
