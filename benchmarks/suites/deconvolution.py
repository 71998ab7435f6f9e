"""Deconvolution: recover each spot's mix of cell types on imaging panels, or a tissue's regions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import anndata as ad
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from benchmarks.common import LABEL, UNKNOWN, Column, Markers, blind, labelled, read, read_markers, thinned
from benchmarks.scores import correlations, region_ari

FLOORS = {"free": (0.645, 0.12), "markers": (0.76, 0.09), "reference": (0.80, 0.066), "shifted": (0.785, 0.075)}
COLUMNS = {
    **{f"{setting}: r / RMSE": Column(setting, {"r": r, "rmse": rmse}) for setting, (r, rmse) in FLOORS.items()},
    "regions: ARI": Column("regions", {"ari": 0.45}),
}
WITH_REFERENCE = ("merfish_hypothalamus", "xenium_breast", "osmfish_cortex", "cosmx_lung", "starmap_visp")
WITHOUT_REFERENCE = ("iss_heart", "mob_simulated")
WITH_REGIONS = ("dlpfc_151510", "dlpfc_151673", "pdac_a", "mob")


class Estimate(NamedTuple):
    """Spots by types and, if the method has them, standard errors of that shape and each type's reliability."""

    proportions: pd.DataFrame | np.ndarray
    errors: pd.DataFrame | None = None
    reliability: pd.Series | None = None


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
    _truth: pd.DataFrame | pd.Series | None = field(repr=False)  # proportions, or regions
    seed: int = 0

    @classmethod
    def of(
        cls,
        setting: str,
        name: str,
        spots: ad.AnnData,
        seed: int = 0,
        *,
        markers: Markers | None = None,
        reference: ad.AnnData | None = None,
    ) -> Self:
        """Hide all but the evidence. Where there is none, give the number of types or regions."""
        truth = spots.obs["region"] if setting == "regions" else spots.obsm.get("true_proportions")
        n_components = None
        if markers is None and reference is None:
            n_components = truth.nunique() if setting == "regions" else truth.shape[1]
        sections = {"section": spots.obs["section"]} if "section" in spots.obs else {}
        return cls(
            setting=setting,
            name=name,
            query=blind(spots, prefix="spot", **sections),
            library_key="section" if sections else None,
            n_components=n_components,
            markers=markers,
            reference=reference,
            reference_labels_key=None if reference is None else LABEL,
            _truth=truth,
            seed=seed,
        )

    def score(self, estimate: Estimate | pd.DataFrame | np.ndarray) -> dict[str, float]:
        """Score spots by factors. Given markers or a reference, the columns must carry the types' names."""
        return self._score(pd.DataFrame(estimate.proportions if isinstance(estimate, Estimate) else estimate))

    def _score(self, proportions: pd.DataFrame) -> dict[str, float]:
        if self.setting == "regions":
            return {"ari": region_ari(self._truth, proportions.to_numpy().argmax(axis=1))}
        # The rest is not scaled up, so a share that is unknown or of an absent type is missing from the true types.
        truth, proportions = self._truth.to_numpy(np.float64), proportions.drop(columns=UNKNOWN, errors="ignore")
        if self.n_components:
            found = proportions.to_numpy(np.float64)
            found = found[:, linear_sum_assignment(correlations(truth, found), maximize=True)[1]]
        else:
            named = () if self.reference is None else self.reference.obs[LABEL].unique()
            if strange := set(proportions.columns) - {*self._truth.columns, *named}:
                raise ValueError(f"These columns name no type of {self.name}: {sorted(strange)}")
            found = proportions.reindex(columns=self._truth.columns, fill_value=0).to_numpy(np.float64)
        return {
            "r": float(np.diag(correlations(truth, found)).mean()),
            "rmse": float(np.median(np.sqrt(np.mean((truth - found) ** 2, axis=1)))),
        }


def _shifted(cells: ad.AnnData) -> ad.AnnData:
    """Imitate another platform, which captures each gene at a rate of its own. It is the same for every seed."""
    rng = np.random.default_rng(0)
    return thinned(cells, rng.uniform(0.1, 1, cells.n_vars), rng)


def tasks(data: Path | str, seed: int = 0) -> Iterator[Task]:
    """Yield every task, each with its own copy of the counts."""
    for name in WITH_REFERENCE + WITHOUT_REFERENCE:
        task = partial(Task.of, name=name, spots=read(data, f"spots/{name}"), seed=seed)
        yield task("free")
        if name in WITH_REFERENCE:
            cells = read(data, f"spots/{name}_ref")
            yield task("markers", markers=read_markers(Path(data) / "spots" / f"{name}_markers.json"))
            yield task("reference", reference=labelled(cells, "cell_type"))
            yield task("shifted", reference=labelled(_shifted(cells), "cell_type"))
    for name in WITH_REGIONS:
        yield Task.of("regions", name, read(data, f"tissue/{name}"), seed)
