"""The first look at what the user passed."""

from __future__ import annotations

import pandas as pd
from anndata import AnnData

from cellfactor._lazy import load_annotations
from cellfactor.input._columns import lookup


def check_objects(
    adata: AnnData, reference: AnnData | pd.DataFrame | None = None, gene_symbols: str | None = None
) -> None:
    """Refuse what is no AnnData, and a `gene_symbols` that none of the objects has."""
    reference = None if isinstance(reference, pd.DataFrame) else reference  # a table of profiles
    for name, value in [("adata", adata), ("reference", reference)]:
        if not isinstance(value, AnnData) and (name == "adata" or value is not None):
            raise TypeError(
                f"{name} must be an AnnData, not {type(value).__name__}. For plain arrays, use cf.factorize."
            )
        if value is not None:
            load_annotations(value)
    owners = [owner for owner in (adata, adata.raw, reference) if owner is not None]
    if gene_symbols is not None and not any(gene_symbols in owner.var.columns for owner in owners):
        lookup(adata.var, gene_symbols, "gene_symbols", "adata.var")
