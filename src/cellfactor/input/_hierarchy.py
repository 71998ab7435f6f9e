"""Reads which types are subtypes of which."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from cellfactor._messages import some, warn
from cellfactor.input._type_names import is_no_label, label_texts

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray

    from cellfactor.input._type_names import TypeNames

Tree: TypeAlias = Mapping[str, Any]
Links: TypeAlias = list[tuple[str, str]]
"""Pairs of a parent and a child."""

_NESTED = 0.9  # of a fine label's cells that must share a coarse one for that to be its parent


def tree_links(tree: Tree | None) -> Links:
    """Flatten a mapping from parents to their children, which may be mappings themselves."""
    if tree is not None and not isinstance(tree, Mapping):
        raise TypeError(
            f"hierarchy must map each parent to its subtypes, as in {{'T': ['CD4 T', 'CD8 T']}}, not {tree!r}."
        )
    links: Links = []
    for parent, below in (tree or {}).items():
        listed = isinstance(below, Iterable) and not isinstance(below, str | Mapping)
        for child in below if listed else [] if below is None else [below]:
            links += [(str(parent), str(name)) for name in (child if isinstance(child, Mapping) else [child])]
            links += tree_links(child) if isinstance(child, Mapping) else []
    return links


def nested_labels(columns: Sequence[pd.Series]) -> tuple[pd.Series, Links]:
    """Given labels from coarse to fine, return each cell's finest, and which lies within which."""
    if len(columns) == 1:
        return columns[0], []
    table = pd.DataFrame()
    for at, (codes, names) in enumerate(map(label_texts, columns)):
        table[at] = np.array([*(None if is_no_label(name) else name for name in names), None], object)[codes]
    links: dict[str, str] = {}
    for coarse, fine in pairwise(table):
        if table[fine].nunique() < table[coarse].nunique() and table[fine].notna().all():
            raise ValueError(
                f"reference_labels_key lists {columns[coarse].name!r} before {columns[fine].name!r}, which has fewer "
                "types. List the columns from coarse to fine."
            )
        table[fine] = table[fine].where(table[fine].notna(), table[coarse])
        shares = table[coarse].rename("coarse").groupby(table[fine].rename("fine")).value_counts(normalize=True)
        links |= {
            child: parent for child, parent in shares.index[shares >= _NESTED] if child != parent and child not in links
        }
    return table.iloc[:, -1].rename(columns[-1].name), [(parent, child) for child, parent in links.items()]


def add_parents(types: TypeNames, links: Links) -> NDArray[np.intp]:
    """Add the parents to the types, and return each type's parent or -1. Subtypes with no evidence are left out."""
    n_known, everything = len(types.names), types.copy()
    names = list(dict.fromkeys(name for link in links for name in link))
    places = dict(zip(names, everything.add(names).tolist(), strict=True))
    parents: dict[int, int] = {}
    for parent, child in ((places[a], places[b]) for a, b in links):
        if parent != child and min(parent, child) >= 0 and parents.setdefault(child, parent) != parent:
            rivals = some(everything.names[at] for at in (parents[child], parent))
            raise ValueError(f"The hierarchy puts {everything.names[child]!r} under both {rivals}. Give it one parent.")
    needed = set(range(n_known))
    for start in parents:
        line = [start]
        while line[-1] in parents:
            if (above := parents[line[-1]]) in line:
                raise ValueError(f"The hierarchy runs in a circle through {everything.names[above]!r}. Remove a link.")
            line.append(above)
        needed.update(line if start < n_known else ())
    if unused := [name for at, name in enumerate(everything.names) if at not in needed]:
        message = f"No marker, label or reference names these types of the hierarchy: {some(unused)}."
        if not any(0 <= at < n_known for at in places.values()):
            raise ValueError(f"{message} Use the names {some(types.names)}.")
        warn(f"{message} They are left out; check their spelling.")
    kept = sorted(needed)
    types.names = [everything.names[at] for at in kept]
    return np.array([kept.index(parents[at]) if at in parents else -1 for at in kept], np.intp)
