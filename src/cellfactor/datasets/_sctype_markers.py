from __future__ import annotations

from typing import TYPE_CHECKING

from cellfactor._read_markers import read_markers
from cellfactor.datasets._download import fetch

if TYPE_CHECKING:
    from collections.abc import Sequence

    import pandas as pd


def sctype_markers(tissue: str | Sequence[str]) -> pd.DataFrame:
    """Load positive and negative markers from the ScType database of Ianevski et al. 2022 (35 kB).

    Parameters
    ----------
    tissue
        The tissues to keep, such as `"Pancreas"`, `"Brain"` or `"Immune system"`, or `"all"`.

    Returns
    -------
    The table of :func:`cellfactor.read_markers`, with the credit in `attrs["source"]`.

    Examples
    --------
    >>> markers = cf.datasets.sctype_markers("Pancreas")  # doctest: +SKIP
    """
    markers = read_markers(fetch("ScTypeDB_full.xlsx"), tissue=tissue)
    markers.attrs["source"] = "Ianevski et al. 2022; the ScType database"
    return markers
