"""Tissue sections: their spots, their images, and how to draw both."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.collections import EllipseCollection, PolyCollection
from scipy.spatial import KDTree

from cellfactor._lazy import in_memory
from cellfactor.input import section_key
from cellfactor.pl._columns import obs_groups

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes

# Beyond this many, spots are a few pixels wide, and painting pixels is far quicker than drawing shapes.
_MAX_SHAPES = 20_000


class Section:
    """One section. Colours are given as rows of RGBA between 0 and 1; `pixels` bounds the side of any bitmap."""

    def __init__(
        self,
        name: str,
        rows: np.ndarray,
        positions: np.ndarray,
        *,
        tissue: tuple[np.ndarray, float] | None,
        diameter: float | None,
        size: float,
        pixels: int,
    ) -> None:
        self.name, self.rows, self.positions = name, rows, positions
        self.tissue, self.size, self.pixels = tissue, size, pixels
        self.has_depth = positions.shape[1] == 3 and bool(np.ptp(positions[:, 2]) > 0)
        self.xy = positions[:, :2]
        spacing = _spacing(self.xy)
        # Readers of imaged cells store a placeholder, at which nothing would be seen.
        self.radius = size * (diameter if diameter and diameter > spacing / 5 else spacing) / 2
        margin = self.radius + np.ptp(self.xy, axis=0).max() * (0.01 if tissue is None else 0.05)
        self.low, self.high = self.xy.min(axis=0) - margin, self.xy.max(axis=0) + margin

    def draw_spots(self, panel: Axes, colors: np.ndarray) -> None:
        """Draw each spot in its colour."""
        if panel.name == "3d":
            area = self.size**2 * np.clip(20_000 / len(colors), 0.5, 30)
            style: dict[str, Any] = {"c": colors, "s": area, "linewidths": 0, "depthshade": False}
            panel.scatter(*self.positions.T, rasterized=len(colors) > 1000, **style)
            panel.set(xticklabels=[], yticklabels=[], zticklabels=[])
            panel.invert_yaxis()
            return
        self._draw_tissue(panel)
        if len(self.xy) > _MAX_SHAPES:
            self._paint(panel, colors[self._bitmap[1]])
        else:
            width = 2 * self.radius
            spots = EllipseCollection(width, width, 0, units="xy", offsets=self.xy, offset_transform=panel.transData)
            spots.set(facecolor=colors, linewidth=0, rasterized=len(self.xy) > 1000)
            panel.add_collection(spots)
        self._frame(panel)

    def draw_pies(self, panel: Axes, shares: np.ndarray, colors: np.ndarray) -> None:
        """Draw each spot as a pie, clockwise from the top. Rows of `shares` sum to one; each column has a colour."""
        self._draw_tissue(panel)
        ends = shares.cumsum(axis=1)
        if len(self.xy) > _MAX_SHAPES:
            _, spots, turns = self._bitmap
            slices = np.zeros(len(spots), int)
            for end in ends.T[:-1]:
                slices += end[spots] <= turns
            self._paint(panel, colors[slices])
        else:
            for share, end, color in zip(shares.T, ends.T, colors, strict=True):
                seen = share > 1e-3
                angles = 2 * np.pi * np.linspace(end[seen] - share[seen], end[seen], 25, axis=1)
                centres = self.xy[seen, None]
                arcs = centres + self.radius * np.stack([np.sin(angles), -np.cos(angles)], axis=-1)
                wedges: Any = np.concatenate([centres, arcs], axis=1)
                pies = PolyCollection(wedges, facecolors=[color], linewidths=0, rasterized=len(self.xy) > 1000)
                panel.add_collection(pies, autolim=False)
        self._frame(panel)

    @cached_property
    def _bitmap(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which pixels lie in a spot; for those, the spot, and the turn about its centre from 0 to 1."""
        span = self.high - self.low
        shape = np.ceil(self.pixels * span / span.max()).astype(int)
        centres = [self.low[i] + (np.arange(shape[i]) + 0.5) * span[i] / shape[i] for i in range(2)]
        grid = np.stack(np.meshgrid(*centres), axis=-1)
        # Spots on a grid grow until they tile it, as the gaps between them would show as moiré.
        reach = max(1.5 * self.radius, span.max() / self.pixels)
        distances, spots = KDTree(self.xy).query(grid, distance_upper_bound=reach)
        covered = np.isfinite(distances)
        dx, dy = (grid[covered] - self.xy[spots[covered]]).T
        return covered, spots[covered], np.arctan2(dx, -dy) / (2 * np.pi) % 1

    def _paint(self, panel: Axes, colors: np.ndarray) -> None:
        covered = self._bitmap[0]
        picture = np.zeros((*covered.shape, 4), np.uint8)
        picture[covered] = np.rint(255 * colors)
        panel.imshow(picture, origin="upper", extent=(self.low[0], self.high[0], self.high[1], self.low[1]))

    def _draw_tissue(self, panel: Axes) -> None:
        if self.tissue is None:
            return
        image, scale = self.tissue
        # Each panel keeps a copy, so it gets only the part and the detail that it can show.
        limits = image.shape[1::-1]
        left, top = np.clip(np.floor(self.low * scale), 0, limits).astype(int)
        right, bottom = np.clip(np.ceil(self.high * scale), 0, limits).astype(int)
        if left < right and top < bottom:
            step = ceil(max(right - left, bottom - top) / self.pixels)
            extent = (left / scale, right / scale, bottom / scale, top / scale)
            panel.imshow(image[top:bottom:step, left:right:step], origin="upper", extent=extent, cmap="gray")

    def _frame(self, panel: Axes) -> None:
        # y runs downwards, as in an image and in squidpy.
        panel.set(xlim=(self.low[0], self.high[0]), ylim=(self.high[1], self.low[1]), aspect="equal")
        panel.set_axis_off()


def read_sections(
    adata: AnnData,
    *,
    spatial_key: str,
    library_key: str | None,
    library_id: str | Sequence[str] | None,
    img: bool | str,
    size: float,
    pixels: int,
) -> list[Section]:
    """Find the chosen sections, each with its image where it has one."""
    if spatial_key not in adata.obsm:
        raise KeyError(f"`adata.obsm` has no {spatial_key!r}; it has {list(adata.obsm)}. Pass one as `spatial_key`.")
    positions = np.asarray(in_memory(adata.obsm[spatial_key]), dtype=np.float64)
    if positions.ndim != 2 or positions.shape[1] not in (2, 3) or not np.isfinite(positions).all():
        raise ValueError(
            f"`obsm[{spatial_key!r}]` must hold two or three finite coordinates for each spot. "
            "Drop spots with missing ones, or pass another `spatial_key`."
        )
    slides, library_key = _slides(adata, spatial_key, positions), section_key(adata, library_key)

    if library_key is not None:
        groups = obs_groups(adata, library_key, "Pass one of them as `library_key`.")
        members = {name: np.flatnonzero(groups == name) for name in groups.categories}
    else:
        members = dict.fromkeys(slides or [""], np.arange(adata.n_obs))
    names = list(members) if library_id is None else [str(name) for name in np.atleast_1d(library_id)]
    if library_key is None and len(names) > 1:
        raise ValueError(
            f"The object has several slides, {list(members)}. Pass as `library_key` the column of `obs` that tells "
            "them apart or, if all spots are of one slide, its name as `library_id`."
        )
    if not adata.n_obs or not names:
        raise ValueError("There is no spot to draw. Pass an object with spots, and at least one section.")

    sections = []
    for name in names:
        if name not in members:
            known = [section for section in members if section]
            raise KeyError(f"There is no section {name!r}. Pass a `library_id` from {known}, or another `library_key`.")
        slide, rows = slides.get(name, {}), members[name]
        tissue = _tissue(slide, img)
        # Spots of their true size let the tissue show between them.
        diameter = None if tissue is None else slide["scalefactors"].get("spot_diameter_fullres")
        sections.append(
            Section(name, rows, positions[rows], tissue=tissue, diameter=diameter, size=size, pixels=pixels)
        )
    return sections


def _slides(adata: AnnData, spatial_key: str, positions: np.ndarray) -> dict[str, Mapping[str, Any]]:
    """Space Ranger's records, unless they belong to other coordinates, with which the images would not line up."""
    fits = np.array_equal(np.asarray(in_memory(adata.obsm.get("spatial", positions)))[:, :2], positions[:, :2])
    records = adata.uns.get("spatial" if fits else spatial_key)
    if not isinstance(records, Mapping):
        return {}
    return {str(name): record for name, record in records.items() if isinstance(record, Mapping)}


def _tissue(slide: Mapping[str, Any], img: bool | str) -> tuple[np.ndarray, float] | None:
    """Pick a slide's image, with its pixels for each unit of the positions."""
    scales = slide.get("scalefactors", {})
    usable = [name for name in slide.get("images", {}) if f"tissue_{name}_scalef" in scales]
    if isinstance(img, str):
        if img not in usable:
            raise KeyError(f"The slide has no image {img!r} with a scale factor. Pass one of {usable}, or `img=False`.")
    elif img and usable:
        img = "hires" if "hires" in usable else usable[0]
    else:
        return None
    return np.asarray(slide["images"][img]), float(scales[f"tissue_{img}_scalef"])


def _spacing(xy: np.ndarray) -> float:
    """Measure the usual distance to the nearest spot, at which spots on a grid just touch."""
    distinct = np.unique(xy, axis=0)
    if len(distinct) == 1:
        return 1.0
    return float(np.median(KDTree(distinct).query(distinct[:: len(distinct) // 20_000 + 1], k=2)[0][:, 1]))
