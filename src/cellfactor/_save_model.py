from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from cellfactor.input import check_objects
from cellfactor.results import read_record, write_model_file

if TYPE_CHECKING:
    from os import PathLike

    from anndata import AnnData


def save_model(adata: AnnData, path: str | PathLike[str], *, key: str | None = None) -> None:
    """Save a fit without its data, so that someone else can apply it to theirs with :func:`tl.project`.

    The file holds the genes, the types, the loadings and the settings: no counts, barcodes or `obs`, and no pickle.
    A default embedding also keeps the coordinates of the cells that it was learned on (about 20,000 at most, unless
    it had a `neighbors_key`), without their names, since new cells are placed among them.

    Parameters
    ----------
    adata
        An object fitted by any tool.
    path
        The h5ad file to write. An earlier saved model is replaced; any other file is refused.
    key
        The fit's `key_added`. It can be left out where there is only one fit.

    Returns
    -------
    Nothing.

    Examples
    --------
    >>> cf.save_model(cells, "blood.h5ad", key="anmf")  # doctest: +SKIP
    >>> cf.tl.project(new_cells, cf.read_model("blood.h5ad"))  # doctest: +SKIP
    """
    check_objects(adata)
    write_model_file(Path(path).expanduser(), *read_record(adata.uns, key))
