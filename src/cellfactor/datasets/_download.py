"""Fetch the pinned files, and turn R's objects into ours."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

REGISTRY = Path(__file__).with_name("registry.txt")
_FOLDER_VARIABLE = "CELLFACTOR_DATA_DIR"


def fetch(name: str) -> Path:
    """Return the path of a registered file, downloading it unless the cache has it with the right checksum."""
    import pooch

    folder = Path(os.environ.get(_FOLDER_VARIABLE) or pooch.os_cache("cellfactor")).expanduser()
    cache = pooch.create(path=folder, base_url="")
    cache.load_registry(REGISTRY)
    try:
        return Path(cache.fetch(name))
    except OSError as error:  # the errors of requests are of this kind too
        raise OSError(
            f"Could not download {cache.get_url(name)} into {folder} ({type(error).__name__}). Check the connection "
            f"and that the folder is writable, or set {_FOLDER_VARIABLE} to a folder that holds {name}."
        ) from error


def read_r(name: str) -> dict[str, Any]:
    """Return the objects of a registered R file."""
    import rdata

    path = fetch(name)
    with warnings.catch_warnings():
        # An S4 object, such as a sparse matrix, comes back as its slots, which is all that we need.
        warnings.filterwarnings("ignore", "Missing constructor for R class")
        return rdata.read_rda(path, default_encoding="utf8")


def names(values: Iterable[object]) -> pd.Index:
    """Make an index of plain strings, since NumPy's own do not survive h5ad."""
    return pd.Index([str(value) for value in values])


def labels(values: Iterable[object]) -> pd.Categorical:
    """Make categories of plain strings, and keep missing values missing."""
    return pd.Categorical([str(value) if isinstance(value, str) else None for value in values])


def marker_lists(lists: Mapping[str, Iterable[object]]) -> dict[str, list[str]]:
    """Turn a named R list of genes into a mapping that the tools take and `uns` can store."""
    return {str(name): names(genes).tolist() for name, genes in lists.items()}


def from_matrix(counts: Any, source: str) -> AnnData:
    """Wrap a labelled R matrix of cells by genes."""
    cells, genes = (names(counts[axis].to_numpy()) for axis in counts.dims)
    return from_counts(counts.to_numpy(), cells, genes, source)


def from_counts(counts: Any, cells: pd.Index, genes: pd.Index, source: str) -> AnnData:
    """Wrap counts of cells by genes, with the credit for them."""
    matrix = sparse.csr_matrix(counts, dtype=np.float32)
    return AnnData(matrix, obs=pd.DataFrame(index=cells), var=pd.DataFrame(index=genes), uns={"source": source})
