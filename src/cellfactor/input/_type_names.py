"""One list of types for several sources of names, and the words that mean no type."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cellfactor._messages import some
from cellfactor._names import type_key

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from numpy.typing import NDArray

_NO_LABEL = {
    *("", "na", "nan", "n/a", "#n/a", "none", "null", "nil", "missing", "tbd", "todo", "unk", "unknown", "nolabel"),
    *(
        prefix + word
        for prefix in ("un", "not", "non")
        for word in [
            "labeled",
            "labelled",
            "assigned",
            "annotated",
            "classified",
            "determined",
            "defined",
            "identified",
            "named",
            "known",
        ]
    ),
}


def is_no_label(name: str) -> bool:
    """Whether a label is one of the ways in which people and programs fill a gap."""
    return name.strip() == "-1" or type_key(name).strip("<>[]()?*.-–—").replace("-", "").replace(".", "") in _NO_LABEL


def label_texts(labels: pd.Series) -> tuple[NDArray[np.intp], list[str]]:
    """Return each row's number among the distinct labels, -1 if it is missing, and those labels as text."""
    codes, values = pd.factorize(labels, sort=labels.dtype != object)
    # Whole-number labels turn into floats as soon as one is missing.
    texts = [f"{value:.0f}" if isinstance(value, float) and value.is_integer() else str(value) for value in values]
    places, distinct = pd.factorize(np.array(texts, object), sort=labels.dtype == object)
    return np.append(places, -1)[codes], list(distinct)


class TypeNames:
    """Across sources, names that differ only in case or spacing are one type. Within a source they never are."""

    def __init__(self) -> None:
        self.names: list[str] = []

    def copy(self) -> TypeNames:
        """Return a list that can grow apart from this one."""
        other = TypeNames()
        other.names = list(self.names)
        return other

    def add(self, names: Sequence[str], is_gap: Callable[[str], bool] = is_no_label) -> NDArray[np.intp]:
        """Add one source's distinct names, and return their numbers, -1 being no type."""
        places = {name: place for place, name in enumerate(self.names)}
        new = [name for name in names if name not in places and not is_gap(name)]
        free: dict[str, list[str]] = {}
        for name in sorted(set(self.names) - set(names)):
            free.setdefault(type_key(name), []).append(name)
        spellings = Counter(map(type_key, new))
        for name in new:
            if not (alike := free.get(type_key(name))):
                places[name] = len(self.names)
                self.names.append(name)
            elif len(alike) == spellings[type_key(name)] == 1:
                places[name] = places[alike[0]]
            else:
                rivals = [other for other in new if type_key(other) == type_key(name)]
                raise ValueError(
                    f"It is not clear how the types {some(rivals)} pair with {some(alike)}. Spell each type the same "
                    "way everywhere."
                )
        return np.array([places.get(name, -1) for name in names], np.intp)

    def add_labels(self, labels: pd.Series) -> NDArray[np.intp]:
        """Return each cell's type number, -1 where it has no label."""
        codes, names = label_texts(labels)
        return np.append(self.add(names), -1)[codes]
