from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba, to_rgba_array
from scipy.special import entr

from cellfactor._docs import shared_arguments
from cellfactor._names import UNKNOWN
from cellfactor.pl._canvas import Canvas, set_title
from cellfactor.pl._colors import GREY, fit_colors
from cellfactor.pl._columns import choose_factors, marked_names, obs_groups
from cellfactor.pl._sections import read_sections
from cellfactor.results import read_fit

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap
    from matplotlib.figure import Figure

    from cellfactor.pl._sections import Section
    from cellfactor.results import Fit

_KINDS = ["panels", "pies", "dominant", "entropy"]
_OTHER, _OTHER_COLOR = "Other types", "#e8e8e8"
_FEW_TYPES, _THINNEST = 8, 0.1


@shared_arguments
def spatial_proportions(
    adata: AnnData,
    *,
    key: str | None = None,
    kind: Literal["panels", "pies", "dominant", "entropy"] | None = None,
    types: str | Sequence[str] | None = None,
    spatial_key: str | None = None,
    library_key: str | None = None,
    library_id: str | Sequence[str] | None = None,
    img: bool | str = True,
    size: float = 1.0,
    alpha: float | tuple[float, float] = 1.0,
    min_share: float | None = None,
    cmap: str | Colormap = "viridis",
    vmax: float | None = None,
    ncols: int | None = None,
    ax: Axes | Sequence[Axes] | None = None,
    show: bool | None = None,
    return_fig: bool = False,
) -> Figure | Axes | list[Axes] | None:
    """Map the composition or the domain of each spot, over the tissue image where there is one.

    Each section gets panels of its own, with y running downwards as in the image. Sections whose spots differ in a
    third coordinate are drawn in 3-D. Spots with no counts are grey. A type whose map is mostly noise, with a
    reliability under 0.5, is marked as unreliable.

    Parameters
    ----------
    adata
        An object fitted by :func:`~cellfactor.tl.snmf_deconvolve` or :func:`~cellfactor.tl.spatial_domains`.
    key
        The stem under which the fit is stored. By default `"snmf"`, or if there is none `"domain"`.
    kind
        ``"panels"``: each type's proportion, in a panel of its own. ``"pies"``: each spot as a pie. ``"dominant"``:
        each spot's commonest type. ``"entropy"``: how mixed each spot is. By default panels, and for domains,
        whose proportions are their probabilities, the dominant one.
    types
        The types to draw, by default those present. ``"pies"`` and ``"dominant"`` pool the rest in a pale colour.
    spatial_key
        The key of ``obsm`` with the positions, by default the fit's.
    library_key
        The column of ``obs`` that names each spot's section, by default the fit's.
    library_id
        The sections to draw, by default all.
    img
        Whether to draw the section's image from ``uns["spatial"]``, or which one, such as ``"lowres"``.
    size
        A factor on the diameter of the spots.
    alpha
        The spots' opacity, from 0 to 1. For ``"panels"`` and ``"entropy"``, a pair such as ``(0, 1)`` runs from the
        lowest value to the highest, so that the histology shows where a type is not.
    min_share
        The thinnest slice of a pie; thinner ones are pooled. By default 0.1 with more than eight types, and else 0.
    cmap
        The colour map for ``"panels"`` and ``"entropy"``.
    vmax
        The top of that map. By default the largest value of each type, or of the entropy, in the sections drawn.
    ncols
        Panels in a row. By default ``"panels"`` of several sections have a row for each type.
    {shared}

    Returns
    -------
    The figure if `return_fig`, otherwise the axes (a list if there are several) unless they were shown. ``"pies"`` and
    ``"dominant"`` set ``uns[f"{key}_colors"]``.

    Examples
    --------
    >>> cf.tl.snmf_deconvolve(slide, 7)
    >>> cf.pl.spatial_proportions(slide)
    >>> cf.pl.spatial_proportions(slide, kind="pies")
    """
    fit = read_fit(
        adata, key or ("domain" if "domain" in adata.uns and "snmf" not in adata.uns else "snmf"), "snmf", "domains"
    )
    key, kind = fit.key, kind or ("panels" if fit.tool == "snmf" else "dominant")
    if kind not in _KINDS:
        raise ValueError(f"There is no kind {kind!r}. Pass one of {_KINDS} as `kind`.")
    chosen = choose_factors(fit, types, "types")
    if size <= 0 or (vmax is not None and vmax <= 0):
        raise ValueError(f"`size` is {size} and `vmax` is {vmax}. Pass positive numbers.")
    alphas = np.atleast_1d(alpha)
    if len(alphas) > (2 if kind in {"panels", "entropy"} else 1) or not ((alphas >= 0) & (alphas <= 1)).all():
        raise ValueError(f"`alpha` is {alpha}. Pass a number from 0 to 1 or, for panels and entropy, two of them.")
    if min_share is None:
        min_share = _THINNEST if len(chosen) > _FEW_TYPES else 0
    if not 0 <= min_share < 1:
        raise ValueError(f"`min_share` is {min_share}. Pass a proportion, from 0 to under 1.")
    cmap, marked = plt.get_cmap(cmap), marked_names(fit)

    # Each row of panels draws one of these.
    lost = f"Run the tool again to restore it, or pass another `kind` than {kind!r}."
    if kind == "panels":
        layers = {marked.get(name, name): fit.scores[:, fit.factors.index(name)] for name in chosen}
    elif kind == "entropy":
        layers = {"": entr(fit.scores).sum(axis=1)}
    elif kind == "dominant":
        layers = {"": obs_groups(adata, key, lost).to_numpy(na_value=UNKNOWN)}
    else:
        layers = {"": fit.scores}
    inches = 7.0 if kind == "pies" else 2.2 if len(layers) > 1 else 4.0
    sections = read_sections(
        adata,
        spatial_key=spatial_key or fit.params.get("spatial_key", "spatial"),
        library_key=library_key or fit.params.get("library_key"),
        library_id=library_id,
        img=img,
        size=size,
        pixels=int(250 * inches),
    )
    in_3d = any(section.has_depth for section in sections)
    if in_3d and kind == "pies":
        raise ValueError(
            "Pies are flat, but these spots differ in a third coordinate. Pass another `kind`, or a `library_key` "
            "that splits them into flat sections."
        )

    if ncols is None and len(sections) > 1 and len(layers) > 1:
        ncols = len(sections)
    shape = 1.0 if in_3d else np.clip(np.median([np.divide(*(s.high - s.low)) for s in sections]), 1 / 3, 3) ** 0.5
    canvas = Canvas(
        ax,
        len(layers) * len(sections),
        ncols=ncols,
        panel_size=(inches * shape + 0.5, inches / shape + 0.3),
        projection="3d" if in_3d else None,
    )
    if kind in {"pies", "dominant"}:
        colors = {**fit_colors(adata, fit), _OTHER: _OTHER_COLOR}
        rgba = dict(zip(colors, to_rgba_array(list(colors.values()), alphas[0]), strict=True))
        if kind == "pies":
            shown = _draw_pies(canvas, sections, _slices(fit, chosen, min_share), rgba)
        else:
            labels = (
                layers[""] if types is None else np.where(np.isin(layers[""], [*chosen, UNKNOWN]), layers[""], _OTHER)
            )
            shown = _draw_labels(canvas, sections, labels, rgba)
        canvas.legend({marked.get(name, name): colors[name] for name in shown})
    else:
        drawn = np.concatenate([section.rows[~fit.empty[section.rows]] for section in sections])
        panels = iter(canvas.axes)
        for values in layers.values():
            scale = ScalarMappable(Normalize(0, vmax or values[drawn].max(initial=0) or 1), cmap)
            fills = np.where(fit.empty[:, None], to_rgba(GREY), scale.to_rgba(values))
            fills[:, 3] = np.interp(values * ~fit.empty, scale.get_clim(), alphas[[0, -1]])
            for section in sections:
                panel = next(panels)
                section.draw_spots(panel, fills[section.rows])
            canvas.colorbar(panel, scale, "Entropy" if kind == "entropy" else "")
    titles = [(name, section.name if len(sections) > 1 else "") for name in layers for section in sections]
    for panel, parts in zip(canvas.axes, titles, strict=True):
        set_title(panel, ", ".join(filter(None, parts)))
    return canvas.finish(show, return_fig)


def _slices(fit: Fit, chosen: list[str], min_share: float) -> pd.DataFrame:
    """Return spots by slices. What is thin or not chosen is pooled, and an empty spot is all unknown."""
    shares = pd.DataFrame(fit.scores * ~fit.empty[:, None], columns=fit.factors)
    slices = shares[chosen].where(shares[chosen] >= min_share, 0)
    slices[UNKNOWN] = slices.get(UNKNOWN, 0) + (blank := shares.sum(axis=1) == 0)
    slices[_OTHER] = shares.sum(axis=1) + blank - slices.sum(axis=1)
    return slices.loc[:, slices.max() > 1e-3]


def _draw_pies(canvas: Canvas, sections: list[Section], slices: pd.DataFrame, rgba: dict[str, np.ndarray]) -> list[str]:
    for panel, section in zip(canvas.axes, sections, strict=True):
        section.draw_pies(panel, slices.to_numpy()[section.rows], np.array([rgba[name] for name in slices]))
    return list(slices)


def _draw_labels(canvas: Canvas, sections: list[Section], labels: np.ndarray, rgba: dict[str, np.ndarray]) -> list[str]:
    fills = np.array(list(rgba.values()))[pd.Index(list(rgba)).get_indexer(labels)]
    for panel, section in zip(canvas.axes, sections, strict=True):
        section.draw_spots(panel, fills[section.rows])
    present = {name for section in sections for name in labels[section.rows]}
    return [name for name in rgba if name in present]
