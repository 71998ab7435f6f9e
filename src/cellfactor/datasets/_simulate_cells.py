from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData

_MEAN, _SPREAD = 1.5, 0.3  # of the genes' shared means (μ0 and σ0)
_DEPRESSION = 0.3  # how far a gene lies below its shared mean in the types that it does not mark (δ)


def simulate_cells(
    n_cells: int = 1200,
    *,
    n_types: int = 4,
    n_markers: int = 20,
    n_background: int = 100,
    n_batches: int = 2,
    marker_fold: float = 3.0,
    dropout: float = 0.1,
    relative_noise: float = 0.15,
    constant_noise: float = 0.2,
    batch_shift: float = 0.15,
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Simulate cells of known types, as the scANMF paper does.

    Each value is its type's mean, plus its batch's shift, plus normal noise that grows with the mean. It is then cut
    off at zero, or dropped. The paper gives the sizes; the other defaults are this package's.

    Parameters
    ----------
    n_cells, n_types, n_batches
        How many of each. Types are of equal size, and so are batches within each type.
    n_markers
        The marker genes in all, dealt evenly among the types.
    n_background
        The genes that mark no type.
    marker_fold
        The factor on a marker's mean in its own type (the paper's a).
    dropout
        The chance that a value is set to zero (π0).
    relative_noise, constant_noise
        The noise has the standard deviation `relative_noise * mean + constant_noise` (σ_hetero and σ_homo).
    batch_shift
        The standard deviation of the shift that each batch gives each gene.
    rng
        A seed or a generator.

    Returns
    -------
    Cells by genes, in random order.

    `X`
        Values on the scale of `log1p`, not counts. `uns["log1p"]` records that for the tools and for scanpy.
    `obs["cell_type"]`, `obs["batch"]`
        The truth.
    `uns["marker_genes"]`
        Each type's marker genes.

    Examples
    --------
    >>> cells = cf.datasets.simulate_cells()
    >>> cells.shape
    (1200, 120)
    >>> cf.tl.annotate_anmf(cells, cells.uns["marker_genes"])  # doctest: +SKIP
    """
    if not 1 <= n_types <= min(n_cells, n_markers):
        raise ValueError(f"n_types={n_types} must be from 1 to n_cells and n_markers: a type needs one of each.")
    if n_batches < 1 or marker_fold < 1 or not 0 <= dropout <= 1:
        raise ValueError("n_batches and marker_fold must be at least 1, and dropout from 0 to 1.")
    if min(n_background, relative_noise, constant_noise, batch_shift) < 0:
        raise ValueError("n_background, relative_noise, constant_noise and batch_shift must be zero or more.")

    rng = np.random.default_rng(rng)
    places, types = np.divmod(rng.permutation(n_cells), n_types)
    batches = places % n_batches
    owners = np.concatenate([np.arange(n_markers) * n_types // n_markers, np.full(n_background, -1)])
    shared = rng.normal(_MEAN, _SPREAD, len(owners))
    profiles = np.where(owners == np.arange(n_types)[:, None], marker_fold * shared, shared - _DEPRESSION)
    means = np.maximum(profiles[types] + rng.normal(0, batch_shift, (n_batches, len(owners)))[batches], 0)
    values = np.maximum(rng.normal(means, relative_noise * means + constant_noise), 0)
    values[rng.random(values.shape) < dropout] = 0

    names = [f"type_{at}" for at in range(n_types)]
    genes = pd.Index([f"marker_{at}" for at in range(n_markers)] + [f"gene_{at}" for at in range(n_background)])
    obs = {
        "cell_type": pd.Categorical.from_codes(types, names),
        "batch": pd.Categorical.from_codes(batches, [f"batch_{at}" for at in range(n_batches)]),
    }
    return AnnData(
        values.astype(np.float32),
        obs=pd.DataFrame(obs, index=[f"cell_{at}" for at in range(n_cells)]),
        var=pd.DataFrame(index=genes),
        uns={
            "marker_genes": {name: list(genes[owners == at]) for at, name in enumerate(names)},
            "log1p": {"base": None},
        },
    )
