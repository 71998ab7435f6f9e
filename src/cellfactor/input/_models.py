"""Matches a stored model's genes to those of new data."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfactor._messages import some, warn
from cellfactor.input._aliases import read_orthologues
from cellfactor.input._genes import match_genes

if TYPE_CHECKING:
    import pandas as pd

    from cellfactor.input._aliases import Orthologues
    from cellfactor.input._expression import Data
    from cellfactor.methods import Model

_LEAST_OVERLAP = 0.2


def match_model(
    model: Model, names: pd.DataFrame, data: Data, orthologues: Orthologues | None
) -> tuple[Model, dict[str, Any]]:
    """Cut a model to the genes that the data has, and give it the data's names. Return the notes for `uns` too."""
    match, count = match_genes(names, data.genes.names, read_orthologues(orthologues)), len(model.genes)
    if len(match.genes) < max(_LEAST_OVERLAP * count, min(model.loadings.shape)):
        raise ValueError(
            f"The data has only {len(match.genes)} of the fit's {count} genes ({some(model.genes[:3])}, ...): too few. "
            "Give both the same kind of gene name, or fit on the shared genes."
        )
    if len(missing := np.delete(model.genes, match.wanted)):
        warn(f"{len(missing)} of the fit's {count} genes are not in the data, and are left out: {some(missing)}.")
    part = replace(model.take_genes(match.wanted), genes=match.table["gene"].to_numpy())
    return part, {**match.notes("model"), "missing_genes": missing}
