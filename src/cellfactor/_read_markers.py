from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from cellfactor.markers import N_TOP, load, marker_table


def read_markers(
    path: str | PathLike[str],
    *,
    tissue: str | Sequence[str] | None = None,
    species: str | Sequence[str] | None = None,
    cancer: bool | str | Sequence[str] = False,
    type_column: str | None = None,
    gene_column: str | None = None,
    layout: Literal["auto", "columns", "rows"] = "auto",
    sheet: str | None = None,
    n_top: int = N_TOP,
) -> pd.DataFrame:
    """Read marker genes from a database, a table of test results, or your own list.

    It reads ScType, CellMarker and PanglaoDB as published, Seurat's and scanpy's results, GMT, JSON, YAML, a column
    of types beside one of genes, one column a type, and a 0/1 matrix of genes by types.

    Parameters
    ----------
    path
        A csv, tsv, xlsx, GMT, JSON or YAML file, gzipped or not, of up to 250 MB unpacked.
    tissue
        The tissues to keep, in any letter case. Without it they are pooled with a warning, which `"all"` silences.
    species
        The species to keep. `"human"`, `"Hs"` and `"Homo sapiens"` are one, and likewise for the mouse.
    cancer
        Whether to add CellMarker's rows from cancer samples to the normal ones, or the cancers to add.
    type_column, gene_column
        The columns with the cell types and the genes, where their names do not tell.
    layout
        `"columns"` if each column is a type, or `"rows"` if each row is a type and then its genes.
    sheet
        The sheet of a workbook that has several tables.
    n_top
        The most genes to keep for a group from test results. They must be up-regulated, with adjusted p ≤ 0.05.

    Returns
    -------
    One row for each type and gene, with the columns `cell_type`, `gene` and `weight` (1, or -1 for a negative marker).

    Examples
    --------
    >>> markers = cf.read_markers("ScTypeDB_full.xlsx", tissue="Pancreas")  # doctest: +SKIP
    >>> cf.tl.annotate_anmf(adata, markers)  # doctest: +SKIP
    """
    if layout not in {"auto", "columns", "rows"}:
        raise ValueError(f"layout={layout!r} is not known. Use 'auto', 'columns' or 'rows'.")
    if not isinstance(n_top, int | np.integer) or n_top < 1:
        raise ValueError(f"n_top={n_top!r} is no number of genes. Pass a whole number of at least 1.")
    named = [name for name in (type_column, gene_column) if name is not None]
    table = marker_table(
        load(Path(path).expanduser(), sheet, named, by_row=layout == "rows"),
        tissue=tissue,
        species=species,
        cancer=cancer,
        type_column=type_column,
        gene_column=gene_column,
        layout=layout,
        n_top=n_top,
    )
    return table.assign(weight=np.sign(table["weight"]))
