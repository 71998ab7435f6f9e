"""What the suites and the methods share."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, NamedTuple

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc

LABEL = "label"
UNKNOWN = "Unknown"
SEEDS = (0, 1, 2)
Markers = dict[str, list[str]]


class Column(NamedTuple):
    """One column of a table: a setting, and each of its scores with our default's target, if it has one."""

    setting: str
    targets: dict[str, float | None]
    task: str | None = None  # None: the mean over all


@dataclass(frozen=True)
class Method:
    """One row of a table: ``run`` takes a task and returns what the task's ``score`` takes."""

    key: str
    title: str
    run: Callable[[Any], Any]
    settings: tuple[str, ...] | None = None  # None: all of them
    requires: tuple[str, ...] = ()  # names of distributions
    seeds: tuple[int, ...] = SEEDS[:1]  # our defaults run them all

    def accepts(self, setting: str) -> bool:
        """Tell whether the method can use the evidence of this setting."""
        return self.settings is None or setting in self.settings


def installed_version(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:
        return None


def installed(name: str, requires: tuple[str, ...]) -> bool:
    """Tell whether a method or speed row can run, and print why if it cannot."""
    missing = [package for package in requires if installed_version(package) is None]
    if missing:
        print(f"skipping {name} (not installed: {', '.join(missing)})", flush=True)
    return not missing


@contextmanager
def silent() -> Iterator[None]:
    """Drop what a peer prints."""
    with redirect_stdout(io.StringIO()):
        yield


@cache
def _read(path: Path) -> ad.AnnData:
    return ad.read_h5ad(path)


def read(data: Path | str, file: str) -> ad.AnnData:
    """Read a file such as ``cells/kang``, once for all suites. The object is shared: change only copies of it."""
    return _read(Path(data) / f"{file}.h5ad")


def even_half(cells: ad.AnnData) -> np.ndarray:
    """Flag the batches with an even category code, or the even rows where there are no batches."""
    codes = cells.obs["batch"].cat.codes.to_numpy() if "batch" in cells.obs else np.arange(cells.n_obs)
    return codes % 2 == 0


def read_markers(path: Path) -> Markers:
    return json.loads(path.read_text(encoding="utf-8"))


def blind(adata: ad.AnnData, *, prefix: str = "cell", **columns: pd.Series) -> ad.AnnData:
    """Copy the counts, gene names, positions and the given columns, and nothing that could give the answer away."""
    # Barcodes often spell out the batch, so they go too.
    index = pd.Index([f"{prefix}{i}" for i in range(adata.n_obs)], dtype=adata.obs_names.dtype)
    obs = pd.DataFrame({name: pd.Categorical(values.to_numpy(object)) for name, values in columns.items()}, index=index)
    obsm = {"spatial": np.array(adata.obsm["spatial"])} if "spatial" in adata.obsm else None
    return ad.AnnData(adata.X.copy(), obs=obs, var=adata.var[[]].copy(), obsm=obsm)


def labelled(cells: ad.AnnData, types: str | pd.Series, *, without: str | None = None) -> ad.AnnData:
    """Make a reference of the cells that have a type in this column or series, leaving one type out if asked."""
    types = cells.obs[types] if isinstance(types, str) else types
    kept = types.notna() & (types != without)
    return blind(cells[kept], prefix="reference", **{LABEL: types[kept]})


def thinned(adata: ad.AnnData, rates: float | np.ndarray, rng: np.random.Generator) -> ad.AnnData:
    """Keep each count by chance, at one rate or at its gene's."""
    adata = adata.copy()
    X = adata.X
    X.data[:] = rng.binomial(np.rint(X.data).astype(np.int64), np.broadcast_to(rates, adata.n_vars)[X.indices])
    X.eliminate_zeros()
    return adata


def upper_cased(adata: ad.AnnData) -> ad.AnnData:
    """Match mouse and human symbols by case alone, keeping the first of any that then clash."""
    names = adata.var_names.astype(object).str.upper()
    adata = adata[:, ~names.duplicated()].copy()
    adata.var_names = names.drop_duplicates()
    return adata


def log_normalised(adata: ad.AnnData) -> ad.AnnData:
    adata = adata.copy()
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    return adata


def variable_genes(logged: ad.AnnData, *, batch_key: str | None = None) -> ad.AnnData:
    found = sc.pp.highly_variable_genes(logged, n_top_genes=2000, batch_key=batch_key, inplace=False)
    return logged[:, found["highly_variable"].to_numpy()].copy()


def principal_components(logged: ad.AnnData, *, batch_key: str | None = None) -> np.ndarray:
    """Follow scanpy's usual recipe: variable genes, scaling, 50 components."""
    values = variable_genes(logged, batch_key=batch_key).X.toarray()
    return sc.pp.pca(sc.pp.scale(values, max_value=10), n_comps=50)
