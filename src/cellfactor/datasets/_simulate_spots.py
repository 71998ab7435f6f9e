from __future__ import annotations

from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.special import softmax

if TYPE_CHECKING:
    from numpy.typing import NDArray

Layout = Literal["square", "hexagonal", "irregular"]

_MARKER_FOLD = 10.0
_TYPE_SPREAD, _SIZE_SPREAD = 0.3, 0.3  # between types, of each gene's log level and of the cells' log size
_CONTRAST = 1.5  # the standard deviation of a type's log abundance across the tissue
_WAVES = 16
_BLOCK = 2**20  # values drawn at a time


def simulate_spots(
    n_spots: int = 900,
    *,
    n_types: int = 5,
    n_genes: int = 300,
    n_markers: int = 10,
    cells_per_spot: float = 10,
    counts_per_cell: float = 50,
    patch_size: float = 4,
    layout: Layout = "square",
    n_sections: int = 1,
    section_effect: float = 0.2,
    n_reference_cells: int | None = None,
    platform_effect: float = 0.0,
    rng: int | np.random.Generator | None = 0,
) -> AnnData | tuple[AnnData, AnnData]:
    """Simulate spots with known proportions, and if asked a single-cell reference for them.

    Each type's abundance varies smoothly across the tissue. A spot draws its cells from the local abundances, and its
    Poisson counts from the sum of their types' signatures. Types differ in size, so shares of cells and of RNA differ.

    Parameters
    ----------
    n_spots, n_types, n_genes
        How many of each, in all.
    n_markers
        The marker genes of each type, which take about ten times their usual share of its counts.
    cells_per_spot, counts_per_cell
        Their means. Every spot has at least one cell.
    patch_size
        How far abundances stay alike, in distances between neighbouring spots.
    layout
        `"square"`, `"hexagonal"` or `"irregular"`.
    n_sections
        The number of sections. They are of equal size, and their coordinates overlap.
    section_effect
        With several sections, the standard deviation of the log factor that each gives each gene.
    n_reference_cells
        The size of a reference to return too, in which the types are equally common. It does not change the spots.
    platform_effect
        The standard deviation of the log factor that the reference gives each gene.
    rng
        A seed or a generator.

    Returns
    -------
    The spots, or with `n_reference_cells` the spots and the reference, whose types are in `obs["cell_type"]`.

    `X`
        Sparse counts.
    `obsm["spatial"]`, `obs["section"]`
        Each spot's position and section.
    `obsm["true_proportions"]`
        A table of each type's share of the spot's cells.
    `varm["true_signatures"]`
        A table of the expected counts in one cell of each type.
    `uns["marker_genes"]`
        Each type's marker genes.

    Examples
    --------
    >>> slide, cells = cf.datasets.simulate_spots(n_reference_cells=500)
    >>> slide.shape, cells.shape
    ((900, 300), (500, 300))
    >>> cf.tl.snmf_deconvolve(slide, reference=cells, reference_labels_key="cell_type")  # doctest: +SKIP
    """
    if min(n_types, n_markers) < 1 or n_types * n_markers > n_genes:
        raise ValueError(f"n_types and n_markers must be at least 1, and their product at most n_genes={n_genes}.")
    if not 1 <= n_sections <= n_spots:
        raise ValueError(f"n_sections={n_sections} must be from 1 to n_spots={n_spots}: a section needs a spot.")
    if cells_per_spot < 1 or min(counts_per_cell, patch_size) <= 0 or min(section_effect, platform_effect) < 0:
        raise ValueError(
            "cells_per_spot must be at least 1, counts_per_cell and patch_size above zero, and section_effect and "
            "platform_effect zero or more."
        )
    if layout not in get_args(Layout):
        raise ValueError(f"layout={layout!r} is not known. Use one of {list(get_args(Layout))}.")
    if n_reference_cells is not None and n_reference_cells < n_types:
        raise ValueError(f"n_reference_cells={n_reference_cells} leaves a type with no cell. Pass at least {n_types}.")

    rng = np.random.default_rng(rng)
    owners = np.arange(n_genes) // n_markers
    spreads = _TYPE_SPREAD * (owners >= n_types)  # none for markers, so that each stays one
    signatures = rng.lognormal(0, 1, n_genes) * rng.lognormal(0, spreads, (n_types, n_genes))
    signatures[owners == np.arange(n_types)[:, None]] *= _MARKER_FOLD
    sizes = rng.lognormal(0, _SIZE_SPREAD, n_types)
    signatures *= (counts_per_cell * sizes / sizes.mean() / signatures.sum(axis=1))[:, None]

    sections = np.arange(n_spots) * n_sections // n_spots
    positions, cells, counts = [], [], []
    for count in np.bincount(sections):
        positions.append(_positions(count, layout, rng))
        abundances = _abundances(positions[-1] / patch_size, n_types, rng)
        cells.append(rng.multinomial(1 + rng.poisson(cells_per_spot - 1, count), abundances))
        effects = rng.lognormal(0, section_effect * (n_sections > 1), n_genes)
        counts.append(_counts(cells[-1], signatures * effects, rng))

    types = [f"type_{at}" for at in range(n_types)]
    genes, spots = pd.Index([f"gene_{at}" for at in range(n_genes)]), pd.Index([f"spot_{at}" for at in range(n_spots)])
    numbers = np.concatenate(cells)
    slide = AnnData(
        sparse.vstack(counts, format="csr"),
        obs=pd.DataFrame(
            {"section": pd.Categorical.from_codes(sections, [f"section_{at}" for at in range(n_sections)])}, spots
        ),
        var=pd.DataFrame(index=genes),
        uns={"marker_genes": {name: list(genes[owners == at]) for at, name in enumerate(types)}},
    )
    slide.obsm["spatial"] = np.concatenate(positions)
    slide.obsm["true_proportions"] = pd.DataFrame(numbers / numbers.sum(axis=1, keepdims=True), slide.obs_names, types)
    slide.varm["true_signatures"] = pd.DataFrame(signatures.T, slide.var_names, types)
    if n_reference_cells is None:
        return slide

    labels = np.arange(n_reference_cells) % n_types
    return slide, AnnData(
        _counts(np.eye(n_types, dtype=int)[labels], signatures * rng.lognormal(0, platform_effect, n_genes), rng),
        obs=pd.DataFrame(
            {"cell_type": pd.Categorical.from_codes(labels, types)}, [f"cell_{at}" for at in range(n_reference_cells)]
        ),
        var=pd.DataFrame(index=genes),
    )


def _positions(count: int, layout: Layout, rng: np.random.Generator) -> NDArray[np.float64]:
    side = int(np.ceil(np.sqrt(count)))
    if layout == "irregular":
        return rng.uniform(0, side, (count, 2))
    y, x = np.divmod(np.arange(count, dtype=np.float64), side)
    return np.column_stack([x, y] if layout == "square" else [x + y % 2 / 2, y * np.sqrt(3) / 2])


def _abundances(positions: NDArray[np.float64], n_types: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Sum random waves, which gives each type a smooth field on any layout at a cost linear in the spots."""
    fields = [
        np.cos(positions @ rng.normal(size=(2, _WAVES)) + rng.uniform(0, 2 * np.pi, _WAVES)).sum(axis=1)
        for _ in range(n_types)
    ]
    return softmax(_CONTRAST * np.sqrt(2 / _WAVES) * np.column_stack(fields), axis=1)


def _counts(cells: NDArray[np.integer], signatures: NDArray[np.float64], rng: np.random.Generator) -> sparse.csr_matrix:
    """Draw a few rows at a time, so that the whole matrix is never dense."""
    step = max(1, _BLOCK // signatures.shape[1])
    blocks = (rng.poisson(cells[at : at + step] @ signatures) for at in range(0, len(cells), step))
    return sparse.vstack([sparse.csr_matrix(block, dtype=np.float32) for block in blocks], format="csr")
