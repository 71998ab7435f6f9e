"""Deconvolution: recover each spot's mix of cell types, or a tissue's regions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score

from benchmarks.common import LABEL, Markers, blind, read_markers

COLUMNS = {
    **{f"{setting}: r / RMSE": (setting, ("r", "rmse")) for setting in ("free", "markers", "reference", "shifted")},
    "regions: ARI": ("regions", ("ari",)),
}
WITH_REFERENCE = ("merfish_hypothalamus", "xenium_breast", "osmfish_cortex", "cosmx_lung", "starmap_visp")
WITHOUT_REFERENCE = ("iss_heart", "mob_simulated")
WITH_REGIONS = ("dlpfc_151510", "pdac_a", "mob")


@dataclass(frozen=True)
class Task:
    """The public fields are all that a method may use. Evidence that the setting lacks is ``None``."""

    setting: str
    name: str
    query: ad.AnnData
    library_key: str | None
    n_components: int | None
    markers: Markers | None
    reference: ad.AnnData | None
    reference_labels_key: str | None
    _truth: pd.DataFrame | pd.Series = field(repr=False)  # proportions, or regions

    def score(self, proportions: pd.DataFrame | np.ndarray) -> dict[str, float]:
        """Score spots by factors. Given markers or a reference, the columns must carry the types' names."""
        if self.setting == "regions":
            scored = self._truth.notna().to_numpy()
            dominant = np.asarray(proportions).argmax(axis=1)
            return {"ari": float(adjusted_rand_score(self._truth[scored], dominant[scored]))}
        truth = self._truth.to_numpy(np.float64)
        if self.setting == "free":
            found = np.asarray(proportions, dtype=np.float64)
            found = found[:, linear_sum_assignment(_correlations(truth, found), maximize=True)[1]]
        else:
            if unknown := set(proportions.columns) - set(self._truth.columns):
                raise ValueError(f"These columns name no type of {self.name}: {sorted(unknown)}")
            found = proportions.reindex(columns=self._truth.columns, fill_value=0).to_numpy(np.float64)
        return {
            "r": float(np.diag(_correlations(truth, found)).mean()),
            "rmse": float(np.median(np.sqrt(np.mean((truth - found) ** 2, axis=1)))),
        }


def _correlations(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Correlate each column of ``a`` with each of ``b``. A constant column scores zero rather than dropping out."""
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    return a.T @ b / np.maximum(np.outer(np.linalg.norm(a, axis=0), np.linalg.norm(b, axis=0)), 1e-12)


def _thinned(cells: ad.AnnData) -> ad.AnnData:
    """Imitate another platform, which captures each gene at a rate of its own."""
    rng = np.random.default_rng(0)
    cells = cells.copy()
    rates = rng.uniform(0.1, 1, cells.n_vars)
    cells.X.data[:] = rng.binomial(np.rint(cells.X.data).astype(np.int64), rates[cells.X.indices])
    cells.X.eliminate_zeros()
    return cells


def _task(
    setting: str, name: str, spots: ad.AnnData, *, markers: Markers | None = None, cells: ad.AnnData | None = None
) -> Task:
    truth = spots.obs["region"] if setting == "regions" else spots.obsm["true_proportions"]
    n_types = truth.nunique() if setting == "regions" else truth.shape[1]
    sections = {"section": spots.obs["section"]} if "section" in spots.obs else {}
    return Task(
        setting=setting,
        name=name,
        query=blind(spots, prefix="spot", **sections),
        library_key="section" if sections else None,
        n_components=n_types if markers is None and cells is None else None,
        markers=markers,
        reference=None if cells is None else blind(cells, **{LABEL: cells.obs["cell_type"]}),
        reference_labels_key=None if cells is None else LABEL,
        _truth=truth,
    )


def tasks(data: Path | str) -> Iterator[Task]:
    """Yield every task, each with its own copy of the counts."""
    data = Path(data)
    for name in WITH_REFERENCE + WITHOUT_REFERENCE:
        spots = ad.read_h5ad(data / "spots" / f"{name}.h5ad")
        yield _task("free", name, spots)
        if name in WITH_REFERENCE:
            cells = ad.read_h5ad(data / "spots" / f"{name}_ref.h5ad")
            yield _task("markers", name, spots, markers=read_markers(data / "spots" / f"{name}_markers.json"))
            yield _task("reference", name, spots, cells=cells)
            yield _task("shifted", name, spots, cells=_thinned(cells))
    for name in WITH_REGIONS:
        yield _task("regions", name, ad.read_h5ad(data / "tissue" / f"{name}.h5ad"))
