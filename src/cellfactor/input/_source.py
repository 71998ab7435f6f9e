"""Chooses which of an object's matrices to read."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from cellfactor._lazy import in_memory
from cellfactor._messages import some, tell
from cellfactor.input._columns import lookup
from cellfactor.input._gene_names import is_gene_expression
from cellfactor.input._scale import Scale, recorded_base, scale_of
from cellfactor.kernels import as_matrix, pick_device

if TYPE_CHECKING:
    from collections.abc import Mapping

    import pandas as pd
    from anndata import AnnData

Values = Literal["auto", "counts", "log"]

_HEAD = 200  # rows by which a matrix is judged
_FEW_GENES = 0.25  # of those in `.raw`: filtering leaves more, and picking the variable ones fewer
_USUAL_LAYERS = re.compile(r"(raw|rna|umi|log)?[._]?(counts?|umis?|raw|data|1p|norm(ali[sz]ed)?)", re.IGNORECASE)
_PARTS_OF_COUNTS = re.compile("unspliced|ambiguous|nascent|ambient|background|^M[su]$", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """Where an object's expression values are, in the words of the public arguments."""

    layer: str | None = None
    use_raw: bool | None = None
    values: Values = "auto"
    gene_symbols: str | None = None
    owner: str = "adata"

    @classmethod
    def of_fit(cls, adata: AnnData, params: Mapping[str, Any]) -> Source:
        """Return where a fit read its values, if that is still there. Their scale may have changed since."""
        layer, symbols = params.get("layer"), params.get("gene_symbols")
        use_raw = True if params.get("use_raw") and adata.raw is not None else None
        return cls(layer if layer in adata.layers else None, use_raw, "auto", symbols if symbols in adata.var else None)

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

    def may_be_scaled(self, adata: AnnData) -> bool:
        """Whether `scanpy.pp.scale` has run, which without centring leaves no negative value to tell by."""
        return self.layer is None and not self.use_raw and self.values == "auto" and {"mean", "std"} <= set(adata.var)

    def read(self, adata: AnnData) -> tuple[Any, pd.DataFrame]:
        """Return the matrix, and the table of its genes."""
        if self.use_raw:
            if self.layer is not None:
                raise ValueError("layer and use_raw=True name two different matrices. Pass only one of them.")
            if adata.raw is None:
                raise ValueError("use_raw=True, but adata.raw is not set. Leave use_raw out, or name a layer.")
            var = in_memory(adata.raw.var)
            if adata.var_names.is_unique:  # columns added since `.raw` was set may name some of its genes
                var = var.join(adata.var.drop(columns=var.columns, errors="ignore").select_dtypes(exclude="number"))
            return adata.raw.X, var
        if self.layer is not None:
            return lookup(adata.layers, self.layer, self.layer_argument, f"{self.owner}.layers"), adata.var
        return adata.X, adata.var


def choose_source(adata: AnnData, source: Source, *, needs_counts: bool, needs_all_genes: bool) -> Source:
    """Return the matrix that the user named, or else `X` if it serves, or else the best other that does."""
    if source.use_raw or source.layer is not None:
        return replace(source, use_raw=bool(source.use_raw))
    own, others = replace(source, use_raw=False), _others(adata, source)
    if not others or (source.values != "auto" and matrix_scale(adata, own) not in {Scale.ABSENT, Scale.SCALED}):
        return own

    scale, is_cut = matrix_scale(adata, own), needs_all_genes and _is_cut(adata)

    def rank(candidate: Source, scale: Scale) -> tuple[bool, ...]:
        """Order the matrices, the first flag being whether one serves at all."""
        usual = candidate.layer is not None and bool(_USUAL_LAYERS.fullmatch(candidate.layer))
        whole = bool(candidate.use_raw) and (is_cut or (needs_all_genes and adata.raw.shape[1] > adata.n_vars))
        if candidate is own:
            whole = not is_cut
        exact = scale is Scale.COUNTS
        return (
            scale.serves(needs_counts),
            exact or not needs_counts,
            whole,
            candidate is own,
            exact,
            usual,
            candidate.layer is None,
        )

    if all(rank(own, scale)[:4]):
        return own
    ranks = {candidate: rank(candidate, matrix_scale(adata, candidate)) for candidate in others} | {
        own: rank(own, scale)
    }
    best = [candidate for candidate, own_rank in ranks.items() if own_rank == max(ranks.values())]
    if own in best or not ranks[best[0]][0]:
        return own
    reason = "has been cut to a few of its genes" if is_cut and scale.serves(needs_counts) else scale.value
    if len(best) > 1:
        raise ValueError(
            f"{own.name} {reason}, and any of the layers {some(other.layer for other in best)} could stand in for it. "
            f"Name one with {source.layer_argument}=."
        )
    tell(f"Using {best[0].name}, since {own.name} {reason}.")
    return best[0]


def cure(adata: AnnData, source: Source, needs_counts: bool) -> str:
    """Say what to pass in place of a matrix that does not serve."""
    candidates = [replace(source, layer=None, use_raw=False), *_others(adata, replace(source, use_raw=None))]
    for other in candidates:
        if other.name != source.name and matrix_scale(adata, other).serves(needs_counts):
            arguments = source.layer_argument + (" and use_raw" if source.owner == "adata" else "")
            return f"{other.name} would do: leave out {arguments}."
    kind = "raw counts" if needs_counts else "counts or log-normalised values"
    return f"Store {kind} in a layer, and name it with {source.layer_argument}=."


def _others(adata: AnnData, source: Source) -> list[Source]:
    layers = [key for key in adata.layers if key is not None and not _PARTS_OF_COUNTS.search(key)]
    with_raw = adata.raw is not None and source.use_raw is None
    return [replace(source, layer=key, use_raw=False) for key in layers] + [
        replace(source, layer=None, use_raw=True)
    ] * with_raw


def _is_cut(adata: AnnData) -> bool:
    if adata.raw is None or adata.raw.shape[1] <= adata.n_vars:
        return False
    variable = adata.var.get("highly_variable")
    return adata.n_vars < _FEW_GENES * adata.raw.shape[1] or (variable is not None and bool(variable.eq(True).all()))


def matrix_scale(adata: AnnData, source: Source) -> Scale:
    """Say what a matrix holds, by its first rows."""
    array, var = source.read(adata)
    if array is None:
        return Scale.ABSENT
    head = in_memory(array[:_HEAD])
    matrix = as_matrix(head, pick_device(None, head)).take_columns(is_gene_expression(var).nonzero()[0])
    return scale_of(matrix, recorded_base(adata), maybe_scaled=source.may_be_scaled(adata))
