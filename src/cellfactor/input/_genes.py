"""Gene names: reading them, and matching them across marker lists, references and species."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from collections.abc import Iterable

    from numpy.typing import NDArray

Orthologues: TypeAlias = Mapping[str, str] | pd.DataFrame
Counterparts: TypeAlias = Mapping[str, list[str]]


def gene_names(var: pd.DataFrame, gene_symbols: str | None) -> pd.Index:
    """Name each row of `var`: by its symbol if `var` has that column and the gene has one, else by its index."""
    names = [str(name).strip() for name in var.index.tolist()]
    if gene_symbols in var:
        symbols = var[gene_symbols].astype("string").fillna("").str.strip()
        names = [
            symbol if symbol not in {"", "nan"} else name for symbol, name in zip(symbols.tolist(), names, strict=True)
        ]
    return pd.Index(names, dtype=object)


def read_orthologues(table: Orthologues | None) -> dict[str, list[str]]:
    """Map each name, in upper case, to its counterparts. Which species comes first does not matter."""
    if table is None:
        return {}
    if isinstance(table, Mapping):
        table = pd.DataFrame(list(table.items()))
    if isinstance(table, pd.DataFrame) and not pd.api.types.is_numeric_dtype(table.index):
        table = table.reset_index()
    if not isinstance(table, pd.DataFrame) or len((names := table.select_dtypes(exclude="number")).columns) < 2:
        raise TypeError(
            "orthologues must be a mapping, or a table whose first two columns of text name a gene in each species. "
            "Read a file with pandas.read_csv."
        )
    counterparts = defaultdict(list)
    for pair in names.iloc[:, :2].dropna().astype(str).to_numpy():
        for name, other in (pair, pair[::-1]):
            counterparts[name.strip().upper()].append(other.strip())
    return counterparts


def find_genes(wanted: Iterable[str], genes: pd.Index, orthologues: Counterparts | None = None) -> NDArray[np.intp]:
    """Find each wanted name among distinct `genes`, or give -1. Letter case counts only to tell two genes apart."""
    names = pd.Index(wanted, dtype=object)
    places = genes.get_indexer(names)
    if (missing := places < 0).any():
        folded = {name.upper(): place for name, place in sorted(zip(genes.tolist(), range(len(genes)), strict=True))}
        places[missing] = [folded.get(name.upper(), -1) for name in names[missing].tolist()]
        for at in np.flatnonzero(missing) if orthologues else ():
            others = (folded.get(other.upper(), -1) for other in (orthologues or {}).get(names[at].upper(), ()))
            places[at] = next((place for place in others if place >= 0), places[at])
    return places


def pair_genes(
    left: pd.Index, right: pd.Index, orthologues: Counterparts | None = None
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pair two lists of distinct genes one to one, and return the places of the pairs in each."""
    places = find_genes(left, right, orthologues)
    found = np.flatnonzero(places >= 0)
    # Where two spellings lead to one gene, the exact one gets it.
    found = found[np.argsort(left[found] != right[places[found]], kind="stable")]
    found = np.sort(found[np.unique(places[found], return_index=True)[1]])
    return found, places[found]


def symbols_hint(wanted: Iterable[str], var: pd.DataFrame, owner: str = "adata") -> str:
    """Say which column of `var` holds the wanted names, if one does."""
    folded = {name.upper() for name in wanted}
    matches = {
        column: len(folded.intersection(var[column].astype(str).str.strip().str.upper()))
        for column in var.select_dtypes(exclude=["number", "bool"])
    }
    best = max(matches, key=matches.__getitem__, default=None)
    if best is None or matches[best] <= len(folded.intersection(var.index.astype(str).str.upper())):
        return ""
    return f"{owner}.var[{best!r}] holds {matches[best]} of these names: pass gene_symbols={best!r}."
