"""The one way in for an expression matrix: pick it, check it, and put it on the scale of counts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from cellfactor.input._columns import lookup
from cellfactor.input._genes import find_genes, gene_names
from cellfactor.input._scale import log_base
from cellfactor.kernels import TINY, as_matrix, check_values, pick_device, summarize

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from cellfactor.kernels import Array, Matrix

Values = Literal["auto", "counts", "log"]

TARGET_SUM = 1e4


@dataclass(frozen=True)
class Source:
    """Where an object's expression values are, in the words of the public arguments."""

    layer: str | None = None
    use_raw: bool = False
    values: Values = "auto"
    gene_symbols: str | None = None
    owner: str = "adata"

    @property
    def name(self) -> str:
        """The matrix as the user would write it."""
        slot = "raw.X" if self.use_raw else "X" if self.layer is None else f"layers[{self.layer!r}]"
        return f"{self.owner}.{slot}"

    @property
    def params(self) -> dict[str, Any]:
        """The arguments, to store with a fit."""
        return {"layer": self.layer, "use_raw": self.use_raw, "values": self.values, "gene_symbols": self.gene_symbols}

    @property
    def layer_argument(self) -> str:
        """The argument that picks a layer of this object."""
        return "reference_layer" if self.owner == "reference" else "layer"


@dataclass(frozen=True)
class Expression:
    """Checked values on the scale of counts, without empty cells, and with one column for each distinct gene."""

    counts: Matrix
    totals: Array
    """The sum of each row."""
    genes: pd.Index
    kept: NDArray[np.bool_]
    """Which rows of the object these are."""
    var: pd.DataFrame
    """The matrix's own gene table, for hints in errors."""
    var_genes: pd.Index
    """The name of each row of the object's `var`, which `.raw` may not share."""

    def normalized(self, columns: NDArray[np.integer]) -> Matrix:
        """Return some genes, with all of a cell's genes scaled to 10,000 counts."""
        return self.counts.take_columns(columns).scale_rows(TARGET_SUM / self.totals)

    def logged(self, columns: NDArray[np.integer]) -> Matrix:
        """Return `log1p` of `normalized`."""
        return self.normalized(columns).map_values(self.counts.xp.log1p)

    def take_rows(self, keep: NDArray[np.bool_]) -> Expression:
        """Keep the rows that a mask over the whole object picks."""
        return self.take_own_rows(keep[self.kept])

    def take_own_rows(self, keep: NDArray[np.bool_]) -> Expression:
        """Keep the rows that a mask over these rows picks."""
        totals = self.totals[self.counts.xp.asarray(keep)]
        return replace(self, counts=self.counts.take_rows(keep), totals=totals, kept=self.by_obs(keep, False))

    def persisted(self) -> Expression:
        """Carry out the lazy steps, for a sample of the rows that several passes will read."""
        return self if self.kept.mean() > 0.5 else replace(self, counts=self.counts.rejoined())

    def empty_in(self, columns: NDArray[np.integer]) -> NDArray[np.bool_]:
        """Flag each row of the object that has no counts in these genes."""
        chosen = self.counts.device.floats(np.isin(np.arange(len(self.genes)), columns)[:, None])
        return self.by_obs(self.counts.device.to_host(self.counts.dot(chosen))[:, 0] == 0, True)

    def unit_logged(self, columns: NDArray[np.integer]) -> Matrix:
        """Return `log1p` of some genes' counts, with each row scaled to unit length."""
        xp = self.counts.xp
        logged = self.counts.take_columns(columns).map_values(xp.log1p).persist()
        return logged.scale_rows(1 / xp.sqrt(logged.map_values(xp.square).row_sums() + TINY))

    def by_obs(self, values: ArrayLike, fill: Any = 0) -> NDArray[Any]:
        """Give values for these rows a place among all of the object's."""
        values = np.asarray(values)
        spread = np.full((len(self.kept), *values.shape[1:]), fill, values.dtype)
        spread[self.kept] = values
        return spread

    def by_var(self, columns: NDArray[np.integer], values: ArrayLike) -> NDArray[Any]:
        """Give values for some genes a place among all of the object's, with zeros for the rest."""
        values = np.asarray(values)
        padded = np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)])
        return padded[self.genes[columns].get_indexer(self.var_genes)]

    def masked_genes(self, adata: AnnData, mask_var: str | ArrayLike | None) -> NDArray[np.bool_] | None:
        """Turn `mask_var` into a mask over these genes."""
        if mask_var is None:
            return None
        mask = np.asarray(
            lookup(adata.var, mask_var, "mask_var", "adata.var") if isinstance(mask_var, str) else mask_var
        )
        if mask.dtype != bool or mask.shape != (adata.n_vars,) or not mask.any():
            raise ValueError(f"mask_var must be True or False for each of the {adata.n_vars} genes, and keep some.")
        return np.isin(np.arange(len(self.genes)), find_genes(self.var_genes[mask], self.genes))


def read_expression(adata: AnnData, source: Source, device: str | None, *, needs_counts: bool = False) -> Expression:
    """Read the matrix that `source` names. Logged values are refused for a count model, and otherwise undone."""
    for name in ("obs", "var"):
        if hasattr(table := getattr(adata, name), "to_memory"):  # as `anndata.experimental.read_lazy` leaves them
            setattr(adata, name, table.to_memory())
    if source.values not in {"auto", "counts", "log"}:
        raise ValueError(f"values={source.values!r} is not known. Use 'auto', 'counts' or 'log'.")
    array, var = _pick(adata, source)
    matrix = as_matrix(array, pick_device(device, array))
    summary = summarize(matrix)
    check_values(summary, source.name, _alternatives(adata, source, needs_counts) if summary.smallest < 0 else "")

    base = None if source.values == "counts" else log_base(matrix, summary, _recorded_base(adata))
    if source.values == "log":
        base = base or _recorded_base(adata) or np.e
        if summary.largest * np.log(base) > np.log(np.finfo(np.float32).max) / 4:
            raise ValueError(
                f"{source.name} reaches {summary.largest:g}, too much for values='log'. Pass values='auto'."
            )
    if base is not None:
        if needs_counts:
            raise ValueError(
                f"{source.name} holds logged values, but this model needs counts. {_alternatives(adata, source, True)} "
                "If these are counts, pass values='counts'."
            )
        expm1, factor = matrix.xp.expm1, np.float32(np.log(base))
        matrix = matrix.map_values(lambda data: expm1(data * factor))

    names = gene_names(var, source.gene_symbols)
    groups, genes = pd.factorize(names)
    if len(genes) < len(groups):
        matrix = matrix.merge_columns(groups)
    totals = matrix.row_sums()
    var_genes = gene_names(adata.var, source.gene_symbols) if source.use_raw else names
    if source.use_raw and source.gene_symbols in var and var.index.is_unique:
        var_genes = pd.Index(pd.Series(genes[groups], var.index).reindex(adata.var_names), dtype=object)
    expression = Expression(matrix, totals, genes, np.ones(adata.n_obs, bool), var, var_genes)
    return expression.take_rows(matrix.device.to_host(totals > 0))


def check_symbols(gene_symbols: str | None, adata: AnnData, reference: AnnData | None = None) -> None:
    """Refuse a `gene_symbols` that none of the objects has."""
    for name, value in [("adata", adata), ("reference", reference)]:
        if not isinstance(value, AnnData) and (name == "adata" or value is not None):
            raise TypeError(
                f"{name} must be an AnnData, not {type(value).__name__}. For plain arrays, use cf.factorize."
            )
    owners = [owner for owner in (adata, adata.raw, reference) if owner is not None]
    if gene_symbols is not None and not any(gene_symbols in owner.var for owner in owners):
        lookup(adata.var, gene_symbols, "gene_symbols", "adata.var")


def _pick(adata: AnnData, source: Source) -> tuple[Any, pd.DataFrame]:
    if source.use_raw:
        if source.layer is not None:
            raise ValueError("layer and use_raw=True name two different matrices. Pass only one of them.")
        if adata.raw is None:
            raise ValueError("use_raw=True, but adata.raw is not set. Leave use_raw out, or name a layer.")
        var = adata.raw.var
        if source.gene_symbols in adata.var and source.gene_symbols not in var and adata.var_names.is_unique:
            var = var.join(adata.var[source.gene_symbols])
        return adata.raw.X, var
    if source.layer is not None:
        return lookup(adata.layers, source.layer, source.layer_argument, f"{source.owner}.layers"), adata.var
    if adata.X is None:
        raise ValueError(f"{source.name} is empty. {_alternatives(adata, source, False)}")
    return adata.X, adata.var


def _recorded_base(adata: AnnData) -> float | None:
    return adata.uns["log1p"].get("base") or np.e if "log1p" in adata.uns else None


def _alternatives(adata: AnnData, source: Source, needs_counts: bool) -> str:
    """Name the other matrices of the object that would do, judging each by its first rows."""
    others = {f"{source.layer_argument}={key!r}": adata.layers[key] for key in adata.layers if key is not None}
    if adata.raw is not None:
        others["use_raw=True" if source.owner == "adata" else "reference=reference.raw.to_adata() (its .raw)"] = (
            adata.raw.X
        )
    if adata.X is not None and (source.use_raw or source.layer is not None):
        others[f"neither {source.layer_argument} nor use_raw, to use {source.owner}.X"] = adata.X

    def usable(array: Any) -> bool:
        head = array[:200]
        matrix = as_matrix(head, pick_device(None, head))
        summary = summarize(matrix)
        return summary.smallest >= 0 and not (needs_counts and log_base(matrix, summary, _recorded_base(adata)))

    if cures := [argument for argument, array in others.items() if usable(array)]:
        return f"Pass {' or '.join(cures)}." + (" That uses adata.raw." if cures == ["use_raw=True"] else "")
    kind = "raw counts" if needs_counts else "counts or log-normalised values"
    return f"Store {kind} in a layer, and name it with {source.layer_argument}=."
