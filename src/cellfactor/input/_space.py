"""Reads where the spots lie, and which section each is of."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cellfactor._lazy import in_memory
from cellfactor.geometry import Space
from cellfactor.input._columns import lookup, read_groups
from cellfactor.input._graphs import stored_links

if TYPE_CHECKING:
    from collections.abc import Mapping

    from anndata import AnnData
    from numpy.typing import NDArray


def section_key(adata: AnnData, library_key: str | None) -> str | None:
    """Return the user's `library_key`, or else the column that tells the regions of a SpatialData table apart."""
    region_key = adata.uns.get("spatialdata_attrs", {}).get("region_key")
    if library_key is None and region_key in adata.obs and adata.obs[region_key].nunique() > 1:
        return str(region_key)
    return library_key


def _read_positions(
    adata: AnnData, kept: NDArray[np.bool_], spatial_key: str, library_key: str | None
) -> NDArray[np.float64]:
    """Read the coordinates, refusing those that cannot be of one slide unless `library_key` tells the slides apart."""
    stored = lookup(adata.obsm, spatial_key, "spatial_key", "adata.obsm, where the spots' coordinates belong")
    try:
        positions = np.asarray(in_memory(stored), np.float64)[kept]
    except (TypeError, ValueError):
        raise ValueError(f"obsm[{spatial_key!r}] must hold the coordinates as numbers. Convert it first.") from None
    if positions.ndim != 2 or not 1 <= positions.shape[1] <= 3:
        raise ValueError(f"obsm[{spatial_key!r}] must have two or three coordinates a spot, not {positions.shape[1:]}.")
    if n_missing := int((~np.isfinite(positions)).any(axis=1).sum()):
        raise ValueError(
            f"obsm[{spatial_key!r}] has missing (NaN) coordinates for {n_missing} spots. Drop those spots."
        )
    if library_key is None:
        _check_one_slide(adata.obs[kept], adata.uns.get("spatial", {}), positions)
    return positions


def _check_one_slide(obs: pd.DataFrame, records: Mapping[str, Any], positions: NDArray[np.float64]) -> None:
    slides = {name for name, entry in records.items() if isinstance(entry, dict)}
    slides = set() if "connectivities_key" in records else slides
    table = pd.DataFrame(positions)
    repeated = table.duplicated().mean()
    if len(slides) < 2 and repeated <= 0.1:
        return
    columns = {name: column for name, column in obs.items() if 0 < column.nunique() <= max(2, len(column) // 10)}
    likely = [name for name, column in columns.items() if set(column.unique().astype(str)) <= slides]
    if likely and repeated <= 0.1 and all(columns[name].nunique() == 1 for name in likely):
        return  # one slide, cut from an object that had several
    if repeated > 0.1:
        apart = [name for name in columns if table.assign(group=columns[name].array).duplicated().mean() <= 0.1]
        likely = [name for name in likely if name in apart] or sorted(apart, key=lambda name: columns[name].nunique())
    cause = (
        f"{repeated:.0%} of the positions repeat" if repeated > 0.1 else f"uns['spatial'] lists {len(slides)} slides"
    )
    cure = f"library_key={likely[0]!r}" if likely else "library_key, the column of obs that names each spot's slide"
    raise ValueError(f"{cause}, so these coordinates are not those of one slide. Pass {cure}.")


def read_space(
    adata: AnnData,
    kept: NDArray[np.bool_],
    spatial_key: str,
    library_key: str | None,
    mixing_key: str | None,
    *,
    needed: bool,
) -> Space:
    """Read the layout of the kept spots. With no mixing, only the sections are `needed`."""
    sections = read_groups(adata, library_key, "library_key", kept)
    if not needed:
        return Space(sections)
    if mixing_key is None:
        return Space(sections, _read_positions(adata, kept, spatial_key, library_key))
    links = stored_links(adata, mixing_key, "mixing_key", kept).tocoo()
    links.data *= sections[links.row] == sections[links.col]
    return Space(sections, links=links.tocsr())
