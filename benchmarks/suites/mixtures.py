"""Deconvolution nearer to real use: mostly thousands of genes, and a reference from other batches or studies."""

from collections.abc import Iterator
from pathlib import Path

import anndata as ad

from benchmarks.common import Column, even_half, labelled, read
from benchmarks.suites.deconvolution import Task

COLUMNS = {
    "reference: r / RMSE": Column("mixtures, reference", {"r": 0.83, "rmse": 0.070}),
    "free: r / RMSE": Column("mixtures, free", {"r": 0.74, "rmse": 0.095}),
}
# The spots, and their reference's file and column.
REFERENCES = {
    "aml_pooled": ("cells/aml", "cell_type"),
    "motor_cortex_pooled": ("cells/motor_cortex", "coarse"),
    "pbmc3k_pooled": ("cells/kang", "truth"),
    "seqfishplus_cortex": ("spots/seqfishplus_cortex_ref", "cell_type"),
    "iss_heart": ("spots/iss_heart_ref", "cell_type"),
    "mixology_rna": ("cells/mixology_cells", "cell_type"),
}
FROM_ODD_BATCHES = ("aml_pooled", "motor_cortex_pooled")
POOLED = (*FROM_ODD_BATCHES, "pbmc3k_pooled")
FREE = (*POOLED, "mixology_rna")


def reference_for(data: Path | str, name: str, *, without: str | None = None) -> ad.AnnData:
    """Give a reference that shares no cell with the spots."""
    file, key = REFERENCES[name]
    cells = read(data, file)
    # h5ad takes no "/" in a column's name, so the true proportions have "-".
    types = cells.obs[key].cat.rename_categories(lambda kind: kind.replace("/", "-"))
    if name in FROM_ODD_BATCHES:
        types = types.where(even_half(cells))
    return labelled(cells, types, without=without)


def tasks(data: Path | str, seed: int = 0) -> Iterator[Task]:
    """Yield every task, each with its own copy of the counts."""
    for name in REFERENCES:
        spots = read(data, f"spots/{name}")
        yield Task.of("mixtures, reference", name, spots, seed, reference=reference_for(data, name))
        if name in FREE:
            yield Task.of("mixtures, free", name, spots, seed)
