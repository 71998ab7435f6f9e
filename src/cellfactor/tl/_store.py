"""Puts a fit on some rows and genes back among all of the object's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor._results import write_fit

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from anndata import AnnData
    from numpy.typing import NDArray

    from cellfactor._results import Tool
    from cellfactor.input._expression import Expression


def store(
    adata: AnnData,
    key: str,
    tool: Tool,
    rows: Expression,
    columns: NDArray[np.intp],
    *,
    factors: Sequence[str],
    model: Mapping[str, Any],
    record: Mapping[str, Any],
    **slots: Any,
) -> None:
    """Write a fit, with the model that `project` needs. Rows that are not among `rows` are flagged as empty."""
    write_fit(
        adata,
        key,
        tool,
        factors=factors,
        loadings=rows.by_var(columns, model["loadings"][:, : len(factors)]),
        used=rows.by_var(columns, np.ones(len(columns), bool)),
        record={**record, "model": {**model, "genes": rows.genes[columns].to_numpy()}},
        **{"empty": ~rows.kept, **slots},
    )
