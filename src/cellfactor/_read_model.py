from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from cellfactor.results import SavedModel, read_record, read_uns

if TYPE_CHECKING:
    from os import PathLike

__all__ = ["SavedModel", "read_model"]


def read_model(path: str | PathLike[str], *, key: str | None = None) -> SavedModel:
    """Read a fit that :func:`save_model` wrote, in this release or an earlier one.

    Parameters
    ----------
    path
        That file, or the h5ad file of a whole fitted object, whose cells are then not read.
    key
        Which fit to read, where the file holds several.

    Returns
    -------
    The model, for :func:`tl.project`.

    Examples
    --------
    >>> model = cf.read_model("blood.h5ad")  # doctest: +SKIP
    >>> cf.tl.project(new_cells, model)  # new_cells.obs["anmf"]  # doctest: +SKIP
    """
    return SavedModel(*read_record(read_uns(Path(path).expanduser()), key))
