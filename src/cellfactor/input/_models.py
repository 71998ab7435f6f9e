"""Matches a stored model's genes to those of new data."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from cellfactor._messages import some, warn
from cellfactor.input._genes import pair_genes, read_orthologues, symbols_hint

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from cellfactor.input._expression import Data
    from cellfactor.input._genes import Orthologues
    from cellfactor.methods import Model

_LEAST_OVERLAP = 0.2


def match_model(model: Model, data: Data, orthologues: Orthologues | None) -> tuple[Model, NDArray[np.object_]]:
    """Return the model for the genes that the data has, under the data's names, and the genes left out."""
    genes = pd.Index(model.genes, dtype=object)
    own, columns = pair_genes(genes, data.expression.genes, read_orthologues(orthologues))
    if len(own) < max(_LEAST_OVERLAP * len(genes), model.loadings.shape[1]):
        raise ValueError(
            f"The data has only {len(own)} of the fit's {len(genes)} genes ({some(genes[:3])}, ...): too few. "
            + (symbols_hint(genes, data.var) or "Give both the same kind of gene name, or fit on the shared genes.")
        )
    missing = genes.delete(own)
    if len(missing):
        warn(f"{len(missing)} of the fit's {len(genes)} genes are not in the data, and are left out: {some(missing)}.")
    return replace(model.take_genes(own), genes=data.expression.genes[columns].to_numpy()), missing.to_numpy()
