"""Writes a finished fit into its slots, all at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cellfactor._lazy import in_memory
from cellfactor._names import column_names
from cellfactor.results._records import model_record
from cellfactor.results._slots import own_slots, row_slots, scores_slot

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData
    from numpy.typing import NDArray

    from cellfactor.methods import Result
    from cellfactor.results._read import Fit


@dataclass(frozen=True)
class Genes:
    """The distinct genes of the matrix that was read."""

    names: pd.DataFrame
    """A column for each kind of name. The first is the one that models use."""
    of_var: pd.Index
    """The gene in each row of the object's `var`, if it has one."""

    @property
    def by_name(self) -> pd.DataFrame:
        """`names`, indexed by the first."""
        return self.names.set_index(self.names.iloc[:, 0].to_numpy())


def write_result(
    adata: AnnData,
    key: str,
    result: Result,
    genes: Genes,
    params: Mapping[str, Any],
    *,
    markers: NDArray[np.float32] | None = None,
    notes: Mapping[str, Any] | None = None,
) -> None:
    """Store a result in place of any earlier fit under `key`. `markers` are the genes by the first factors."""
    model, tool, names = result.model, result.model.tool, genes.by_name
    columns = column_names(model.factors)

    def by_var(values: NDArray[np.floating], index: Any) -> pd.DataFrame:
        table = pd.DataFrame(values, index).reindex(genes.of_var, columns=range(len(columns)), fill_value=0)
        return pd.DataFrame(table.to_numpy(np.float32), adata.var_names, columns)

    scores, loadings = result.scores.astype(np.float32), by_var(model.loadings, model.genes)
    if model.other_loadings is not None:
        loadings = loadings.where(loadings != 0, by_var(model.other_loadings, model.other_genes))
    record, is_array = model_record(model, names.loc[model.genes], params), tool in {"anmf", "gpnmf"}
    slots: dict[tuple[str, str], Any] = {
        ("uns", key): {**record, **result.history._asdict(), **result.notes(notes or {})},
        ("obsm", scores_slot(key, tool)): scores if is_array else pd.DataFrame(scores, adata.obs_names, columns),
        ("varm", f"{key}_loadings"): loadings.to_numpy(copy=True) if tool == "gpnmf" else loadings,
        ("var", f"{key}_used"): genes.of_var.isin(model.genes),
    }
    if markers is not None:
        slots["varm", f"{key}_markers"] = by_var(markers, names.index)
    for field, name in row_slots(key, tool).items():
        if isinstance(values := getattr(result, field), pd.DataFrame):
            values = pd.DataFrame(values.to_numpy(), adata.obs_names, column_names(list(values)))
        if values is not None:
            slots[("obs", name) if values.ndim == 1 else ("obsm", name)] = values
    stale = own_slots(adata, key)

    # Nothing below can fail, so an error leaves the object as it was.
    for (slot, name), values in slots.items():
        getattr(adata, slot)[name] = values
    for slot, name in stale - slots.keys():
        del getattr(adata, slot)[name]
    for slot, name in stale:
        if slot == "obs":
            adata.uns.pop(f"{name}_colors", None)


def rename_factors(adata: AnnData, fit: Fit, names: list[str], notes: Mapping[str, Any]) -> None:
    """Give a fit's factors new names in every slot. Their order stays, so their colours do."""
    key, columns = fit.key, dict(zip(column_names(fit.factors), column_names(names), strict=True))
    adata.uns[key] = {**fit.record, **notes, "factors": np.array(names, object)}
    for slot, name in own_slots(adata, key):
        if slot in {"obsm", "varm"} and isinstance(table := in_memory(getattr(adata, slot)[name]), pd.DataFrame):
            getattr(adata, slot)[name] = table.rename(columns=columns)
    if ("obs", key) in own_slots(adata, key):
        renamed = dict(zip(fit.factors, names, strict=True))
        adata.obs[key] = adata.obs[key].astype("category").cat.rename_categories(renamed)
