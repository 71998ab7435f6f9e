"""A model in a file of its own: an h5ad with no cells, whose `uns` holds the fit's entry."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import h5py
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem

from cellfactor.results._records import TOOL_NAMES, stored_model

if TYPE_CHECKING:
    from collections.abc import Mapping

_MARK = "cellfactor_model"


@dataclass(frozen=True)
class SavedModel:
    """A fit without its data, as :func:`read_model` returns it and :func:`tl.project` takes it."""

    key: str
    """The stem of the fit's slots."""
    _record: Mapping[str, Any] = field(compare=False)

    @property
    def tool(self) -> str:
        """The name of the function that made the fit."""
        return TOOL_NAMES[self._record["tool"]]

    @property
    def params(self) -> dict[str, Any]:
        """The arguments of that call."""
        return dict(self._record["params"])

    @property
    def loadings(self) -> pd.DataFrame:
        """The genes of the fit by its types or factors."""
        model = stored_model(self._record)
        return pd.DataFrame(model.loadings[:, : len(model.factors)], model.genes, model.factors, copy=True)

    @property
    def uns(self) -> dict[str, Any]:
        """The fit's entry, as an object would hold it."""
        return {self.key: dict(self._record)}

    def __repr__(self) -> str:
        n_genes, n_factors = self.loadings.shape
        return f"SavedModel({self.key!r}: {self.tool}, {n_factors} factors, {n_genes} genes)"


def write_model_file(path: Path, key: str, record: Mapping[str, Any]) -> None:
    """Write a model whole or not at all. It may replace an earlier model, but nothing else."""
    if path.exists() and not _is_replaceable(path):
        raise FileExistsError(f"{path} exists and is not a saved model, so it is left alone. Choose another path.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent}. Create it, or choose another path.")
    kept = {
        name: record[name] for name in ("format_version", "tool", "method", "factors", "params", "model", "gene_names")
    }
    with TemporaryDirectory(dir=path.parent) as folder:
        partial = Path(folder) / "model.h5ad"
        AnnData(uns={key: kept, _MARK: True}).write_h5ad(partial, compression="gzip")
        partial.replace(path)


def read_uns(path: Path) -> dict[str, Any]:
    """Read an h5ad file's `uns`, and nothing else of it."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}. Pass the path that was given to cf.save_model.")
    try:
        with h5py.File(path, "r") as file:
            return read_elem(file["uns"])
    except (OSError, KeyError) as error:
        raise ValueError(f"{path} is no whole h5ad file ({error}). Pass a file written by cf.save_model.") from None


def _is_replaceable(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return path.is_file() and not path.stat().st_size
    with h5py.File(path, "r") as file:
        return f"uns/{_MARK}" in file
