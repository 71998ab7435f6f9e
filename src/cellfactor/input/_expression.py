"""The one way in for an expression matrix: pick it, check it, and put it on the scale of counts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from cellfactor.geometry import Expression
from cellfactor.input._columns import lookup
from cellfactor.input._genes import gene_names
from cellfactor.input._scale import log_base
from cellfactor.kernels import as_matrix, check_values, pick_device, summarize

if TYPE_CHECKING:
    pass

Values = Literal["auto", "counts", "log"]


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
class Data:
    """An object's expression, with what relates it to the object's `var`."""

    expression: Expression
    source: Source
    var: pd.DataFrame
    """The matrix's own gene table, for hints in errors."""
    var_genes: pd.Index
    """The name of each row of the object's `var`, which `.raw` may not share."""


def read_expression(adata: AnnData, source: Source, device: str | None, *, needs_counts: bool = False) -> Data:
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
    expression = Expression(matrix, totals, genes, np.ones(adata.n_obs, bool))
    return Data(expression.take_rows(matrix.device.to_host(totals > 0)), source, var, var_genes)


def check_objects(adata: AnnData, reference: AnnData | None = None, gene_symbols: str | None = None) -> None:
    """Refuse what is no AnnData, and a `gene_symbols` that none of the objects has."""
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
