"""The descriptions of the arguments that mean the same in every public function."""

from __future__ import annotations

import inspect
from textwrap import indent
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from collections.abc import Callable

Function = TypeVar("Function", bound="Callable[..., Any]")

_SHARED = {
    "markers": "A mapping from type to genes, a long table, or a key of `varm`. Aliases and any letter case will do.",
    "reference": "Labelled cells from another experiment, or a table of profiles with a row for each gene.",
    "reference_labels_key": "The column of `reference.obs` with the cell types.",
    "reference_layer": "The layer of `reference` to use. By default it is chosen as for `adata`.",
    "orthologues": "A table or mapping that pairs gene names across species, for those that differ by more than case.",
    "neighbors_key": "A stored cell graph to use instead of a new one: scanpy's `neighbors_key`, or a key of `obsp`.",
    "spatial_key": "The entry of `obsm` with the coordinates, in any unit.",
    "library_key": "The column of `obs` that names each spot's section. Spots of different sections never mix.",
    "n_top_genes": "How many variable genes to fit.",
    "layer": "The layer to use. By default `X`, or if that does not serve, another matrix that does.",
    "use_raw": "Whether to use `adata.raw`. By default, only where `X` does not serve.",
    "values": 'What the matrix holds: `"counts"` (CPM and TPM too), `"log"`, or `"auto"` to tell from the values.',
    "mask_var": "The genes to fit in place of the variable ones: a boolean column of `var`, a mask, or their names.",
    "gene_symbols": "The column of `var` with the names to show. Genes match on any column, this one first.",
    "key_added": "The stem of every slot that is written.",
    "copy": "Whether to return a copy, and leave `adata` as it is.",
    "rng": "A seed or a generator.",
    "device": '`"cpu"` or `"cuda"`. By default, where the matrix lives.',
    "max_iter": "The most iterations to take.",
    "tol": "Stop once an iteration changes the loss by less than this share of it.",
    "ax": "Axes to draw on, one for each panel.",
    "show": "Whether to show the figure. By default scanpy's ``autoshow``, unless `ax` or `return_fig` is given.",
    "return_fig": "Whether to return the figure.",
}


def shared_arguments(function: Function) -> Function:
    """Replace `{shared}` in a docstring by each shared argument of the function that it does not describe itself."""
    text = inspect.cleandoc(function.__doc__ or "")
    names = [name for name in inspect.signature(function).parameters if name in _SHARED and f"\n{name}\n" not in text]
    function.__doc__ = text.replace("{shared}", "\n".join(f"{name}\n{indent(_SHARED[name], '    ')}" for name in names))
    return function
