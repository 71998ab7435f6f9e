"""The names of types and factors: when two are the same, and how they are spelled in a file."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray

UNKNOWN = "Unknown"


def type_key(name: str) -> str:
    """Reduce a type's name to what identifies it: letter case and spacing do not, except between digits."""
    spaced = " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").split())
    return re.sub(r"(?<!\d) | (?!\d)", "", spaced).casefold()


def column_name(name: str) -> str:
    """Spell a type as h5ad and zarr can store it, which is without a slash."""
    return name.replace("/", "_")


def column_names(names: Sequence[str]) -> list[str]:
    """Turn type names into column names, which must stay distinct."""
    columns = [column_name(name) for name in names]
    uses = Counter(columns)
    if clashes := [name for name, column in zip(names, columns, strict=True) if uses[column] > 1]:
        raise ValueError(f"The types {clashes} get the same column name once '/' becomes '_'. Rename one of them.")
    return columns


def numbered_factors(count: int, taken: Sequence[str] = (), stem: str = "factor_") -> list[str]:
    """Name factors that have no type."""
    names = (f"{stem}{number + 1}" for number in range(count + len(taken)))
    return [name for name in names if name not in taken][:count]


def named_categories(codes: NDArray[np.integer], factors: Sequence[str]) -> pd.Categorical:
    """Name each row's factor, a code of -1 being `"Unknown"`."""
    names = pd.Index([*factors, UNKNOWN], dtype=object).unique()
    return pd.Categorical.from_codes(
        np.where(codes < 0, names.get_loc(UNKNOWN), codes), names
    ).remove_unused_categories()


def unknown_names(count: int, taken: Sequence[str] = ()) -> list[str]:
    """Name populations that have no type."""
    return numbered_factors(count, taken, f"{UNKNOWN} ")
