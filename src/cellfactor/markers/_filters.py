"""Chooses the rows of a marker table that apply: by species, tissue and disease, or by a test's results."""

import re
from collections.abc import Sequence
from typing import TypeAlias

import pandas as pd

from cellfactor._messages import some, warn
from cellfactor._names import type_key
from cellfactor.markers._columns import columns_for
from cellfactor.markers._text import as_numbers, as_text

Names: TypeAlias = str | Sequence[str] | None

_SIGNIFICANT = 0.05
_SPECIES = {
    "human": re.compile(r"\b(?:human|hs|hsa|h(?:omo|\.)?[ _]?sapiens|9606)\b", re.IGNORECASE),
    "mouse": re.compile(r"\b(?:mouse|mice|murine|mm|mmu|m(?:us|\.)?[ _]?musculus|10090)\b", re.IGNORECASE),
}


def filter_rows(frame: pd.DataFrame, tissue: Names, species: Names, cancer: bool | Names) -> pd.DataFrame:
    """Keep the rows of a database that are about these tissues, species and cancers."""
    if species is not None and not columns_for("species", frame):
        # Lists without this column, such as ScType's, are meant for both human and mouse.
        warn("The markers have no species column, so all of them are kept. Leave out species=.")
    elif species is not None:
        frame = frame[_matching(frame, "species", species)]

    if tissue is None:
        if len({type_key(name) for name in _choices(frame, "tissue")}) > 1:
            warn(
                f"The markers span several tissues, which are pooled: {some(_choices(frame, 'tissue'), 20)}. Types of "
                "other tissues can draw cells. Choose with cf.read_markers(path, tissue=...), or pass tissue='all'."
            )
    elif not (isinstance(tissue, str) and tissue.lower() == "all"):
        frame = frame[_matching(frame, "tissue", tissue)]

    if cancer is True or not (cancer or columns_for("cancer", frame)):
        return frame
    keep = _matching(frame, "cancer", cancer) if cancer else False
    keep |= as_text(frame[columns_for("cancer", frame)[0]]).str.lower().isin(["normal", ""])
    if keep.any():
        return frame[keep]
    warn("All of these markers come from cancer samples. Pass cancer=True to say that this is meant.")
    return frame


def top_rows(frame: pd.DataFrame, types: pd.Series, n_top: int) -> pd.Index:
    """Reduce differential-expression results to each group's best genes. Other tables keep every row."""
    found = {role: as_numbers(frame[name]) for role in ("score", "p", "effect") for name in columns_for(role, frame)}
    if not found or columns_for("weight", frame):
        return frame.index
    tests = pd.DataFrame(found).reindex(columns=["score", "p", "effect"])
    # A missing value rules nothing out: scanpy has no fold change for scaled data. DESeq2's missing p means untested.
    failed = (tests["score"] <= 0) | (tests["effect"] <= 0) | (tests["p"] > _SIGNIFICANT)
    failed |= tests["p"].isna() & tests["p"].notna().groupby(types).transform("any")
    ranked = tests[~failed].sort_values(["score", "p", "effect"], ascending=[False, True, False])
    return ranked.groupby(types).head(n_top).index.sort_values()


def _matching(frame: pd.DataFrame, role: str, wanted: str | Sequence[str]) -> pd.Series:
    keys = _species_keys if role == "species" else _name_keys
    columns = [as_text(frame[name]) for name in columns_for(role, frame)]
    if not columns:
        raise ValueError(f"The markers have no {role} column, only {some(frame, 20)}. Leave out {role}=.")
    choices, chosen = _choices(frame, role), []
    for name in [wanted] if isinstance(wanted, str) else list(wanted) or [""]:
        if not (matches := [choice for choice in choices if keys(str(name)) <= keys(choice)]):
            choices = sorted(set().union(*map(keys, choices))) if role == "species" else choices
            raise ValueError(f"{role}={name!r} matches no marker. Choose from {some(choices, 500)}.")
        chosen += matches
    return pd.concat(columns, axis=1).isin(chosen).any(axis=1)


def _choices(frame: pd.DataFrame, role: str) -> list[str]:
    return sorted({value for name in columns_for(role, frame) for value in as_text(frame[name]).unique()} - {""})


def _name_keys(name: str) -> set[str]:
    """One database's "Lung" is another's "Lungs", and a cell may list several."""
    return {type_key(part).removesuffix("s") for part in re.split("[,;]", name)}


def _species_keys(name: str) -> set[str]:
    """PanglaoDB writes "Mm Hs" for a marker of both."""
    for species, pattern in _SPECIES.items():
        name = pattern.sub(f",{species},", name)
    return {type_key(part) for part in re.split("[,;/|]", name)} - {""} or {""}
