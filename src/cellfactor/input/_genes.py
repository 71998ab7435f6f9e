"""The one way to match genes: for markers, references, stored models and masks."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cellfactor.input._aliases import gene_key, protein_genes, symbols_by_alias

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence

    from numpy.typing import NDArray

    from cellfactor.input._aliases import Counterparts

    Finder = Callable[[int], Sequence[int | None]]


@dataclass(frozen=True)
class GeneMatch:
    """Pairs of a wanted name and one of the data's genes, in the order of the names."""

    wanted: NDArray[np.intp]
    genes: NDArray[np.intp]
    table: pd.DataFrame
    """Each pair's `name` and `gene`, and `by` what they were matched."""
    column: str
    """The data's kind of name that matched most."""
    ambiguous: dict[str, list[str]]
    """The aliases that were left out, with the genes that each could mean."""

    def notes(self, source: str) -> dict[str, Any]:
        """Return what `uns` keeps of a match between two sets of genes: the pairs whose names differ."""
        differing = self.table[self.table["name"] != self.table["gene"]].reset_index(drop=True)
        return {f"{source}_matched_on": self.column, f"{source}_matches": differing}


def as_names(names: Iterable[str]) -> pd.DataFrame:
    """Make a list of names into a table like that of `gene_names`."""
    return pd.DataFrame({"name": [str(name).strip() for name in names]}, dtype=object)


def match_genes(
    wanted: pd.DataFrame, genes: pd.DataFrame, orthologues: Counterparts | None = None, *, one_to_one: bool = True
) -> GeneMatch:
    """Match two tables of `gene_names`: by the names that they share, then by orthologues, and last by aliases.

    Unless it is `one_to_one`, several names may find one gene, and a protein finds all of its genes.
    """
    search = _Search(wanted, genes, orthologues or {}, with_proteins=not one_to_one)
    rows: list[int] = []
    places: list[int] = []
    rules: list[str] = []
    uses, taken, left = Counter({genes.columns[0]: 0}), set(), list(range(len(wanted)))
    for rule, column, find in search.rules():
        unmatched = []
        for at in left:
            if not (found := [place for place in find(at) if place is not None and place not in taken]):
                unmatched.append(at)
                continue
            rows += [at] * len(found)
            places += found
            if one_to_one:
                taken.update(found)
        uses[column] += len(rows) - len(rules)
        rules += [rule] * (len(rows) - len(rules))
        if not (left := unmatched):
            break
    order = np.lexsort([places, rows])
    pairs = np.array([rows, places], np.intp)[:, order]
    names, own = wanted.iloc[:, 0].to_numpy(), genes.iloc[:, 0].to_numpy()
    table = pd.DataFrame(
        {"name": names[pairs[0]], "gene": own[pairs[1]], "by": np.array(rules, object)[order]}, dtype=object
    )
    ambiguous = {names[at]: search.rivals[at] for at in left if at in search.rivals}
    return GeneMatch(pairs[0], pairs[1], table, uses.most_common(1)[0][0], ambiguous)


class _Search:
    """The rules for finding a wanted row among the genes, from the surest to the least sure."""

    def __init__(
        self, wanted: pd.DataFrame, genes: pd.DataFrame, orthologues: Counterparts, with_proteins: bool
    ) -> None:
        self.wanted, self.genes, self.orthologues, self.with_proteins = wanted, genes, orthologues, with_proteins
        self.rivals: dict[int, list[str]] = {}

    def rules(self) -> Iterator[tuple[str, str, Finder]]:
        """Yield each rule's name, the column of the genes that it looks in, and the rule."""
        names, exact = self.wanted.iloc[:, 0].tolist(), _places(self.genes.iloc[:, 0].tolist())
        yield "name", self.genes.columns[0], lambda at: [exact.get(names[at])]

        keys = {name: list(map(gene_key, column.tolist())) for name, column in self.wanted.items()}
        places = {name: _places(column.tolist(), gene_key) for name, column in self.genes.items()}
        first, *others = product(keys, places)
        others.sort(key=lambda pair: -len(places[pair[1]].keys() & keys[pair[0]]))
        for own, theirs in [first, *others]:
            rule = "name" if (own, theirs) == first else theirs if len(keys) == 1 else f"{own} = {theirs}"
            yield rule, theirs, self._by_key(keys[own], places[theirs])
        for rule, make in [("orthologue", self._by_orthologue), ("alias", self._by_alias)][not self.orthologues :]:
            for own, theirs in [first, *others]:
                yield rule, theirs, make(keys[own], places[theirs])

    def _by_key(self, keys: list[str], places: dict[str, int]) -> Finder:
        return lambda at: [places.get(keys[at])]

    def _by_orthologue(self, keys: list[str], places: dict[str, int]) -> Finder:
        return lambda at: [places[key] for key in self.orthologues.get(keys[at], ()) if key in places][:1]

    def _by_alias(self, keys: list[str], places: dict[str, int]) -> Finder:
        symbols = symbols_by_alias()
        # The data may be the side with the old symbols.
        old = [(symbols[key][0], place) for key, place in places.items() if len(symbols.get(key, ())) == 1]
        uses = Counter(symbol for symbol, _ in old)
        current = {symbol: place for symbol, place in old if uses[symbol] == 1} | places

        def find(at: int) -> list[int | None]:
            if self.with_proteins and (parts := protein_genes(keys[at])) is not None:
                return [current.get(part) for part in parts]
            meanings = symbols.get(keys[at], [keys[at]])
            if len(meanings) == 1:
                return [current.get(meanings[0])]
            # Even if the data has only one of them, the one that was meant may have been filtered out.
            if any(meaning in current for meaning in meanings):
                self.rivals[at] = meanings
            return []

        return find


def _places(names: list[str], key: Callable[[str], str] = str) -> dict[str, int]:
    """Map each key to its row. Of the names that share a key, the same one wins in any order."""
    keys = list(map(key, names))
    places = dict(zip(keys, range(len(keys)), strict=True))
    if len(places) < len(keys):
        shared = [at for at, own in enumerate(keys) if places[own] != at]
        for at in shared:
            places[keys[at]] = min(at, places[keys[at]], key=lambda row: (names[row], -row))
    places.pop("", None)
    return places
