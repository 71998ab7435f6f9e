"""Studies of ``snmf_deconvolve``. docs/deconvolution_studies.md gives their methods.

``python -m benchmarks.studies.deconvolution DATA`` draws the melanoma figure.
"""

import sys
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import cellfactor as cf
from benchmarks.common import labelled, read_markers
from benchmarks.scores import correlations
from benchmarks.suites.deconvolution import COLUMNS, Task, tasks

# Darmanis has full-length reads, which no spot has, so it serves only as a reference.
MIXTURES = (
    ("baron_human", "baron_mouse", "pancreas"),
    ("baron_mouse", "baron_human", "pancreas"),
    ("zeisel", "darmanis", "brain"),
    ("pbmc3k", "kang", "pbmc"),
    ("kang", "pbmc3k", "pbmc"),
)
FIGURE = Path(__file__).parents[2] / "docs" / "_static" / "melanoma.png"


def _evidence(task: Task) -> dict[str, Any]:
    return {"markers": task.markers, "reference": task.reference, "reference_labels_key": task.reference_labels_key}


def _fit(task: Task, **options: Any) -> ad.AnnData:
    return cf.tl.snmf_deconvolve(
        task.query, task.n_components, **_evidence(task), library_key=task.library_key, copy=True, **options
    )


def _proportions(fitted: ad.AnnData) -> pd.DataFrame:
    return fitted.obsm["snmf_proportions"].set_axis(list(fitted.uns["snmf"]["factors"]), axis=1)


def _joined(scores: list[dict[str, float]]) -> str:
    return " / ".join(f"{value:.3f}" for value in pd.DataFrame(scores).mean())


def seeds(data: Path) -> pd.DataFrame:
    rows = []
    for task in (task for task in tasks(data) if task.setting == "free"):
        fits = [_proportions(_fit(task, rng=seed)) for seed in range(5)]
        # As arrays, since the factors' numbers are no names to match on.
        pairs = [cf.metrics.proportion_scores(a.to_numpy(), b.to_numpy())["r"] for a, b in combinations(fits, 2)]
        truth = [task.score(fit)["r"] for fit in fits]
        rows.append((f"`{task.name}`", task.n_components, np.mean(pairs), min(pairs), min(truth), max(truth)))
    headings = ["between seeds: mean", "between seeds: worst", "with the truth: worst", "with the truth: best"]
    return pd.DataFrame(rows, columns=["data", "factors", *headings])


def losses(data: Path) -> pd.DataFrame:
    every, rows = list(tasks(data)), []
    for loss in ("poisson", "gamma_poisson"):
        row = {"loss": f'`"{loss}"`'}
        for heading, (setting, *_) in COLUMNS.items():
            row[heading] = _joined([t.score(_proportions(_fit(t, loss=loss))) for t in every if t.setting == setting])
        rows.append(row)
    return pd.DataFrame(rows)


def _mixed(cells: ad.AnnData, rng: np.random.Generator) -> ad.AnnData:
    """Fill simulated spots with real cells, and thin them to a slide's depth."""
    sizes = cells.obs["truth"].value_counts()
    types = list(sizes.index[sizes >= 30])
    layout = cf.datasets.simulate_spots(576, n_types=len(types), patch_size=3, rng=rng)
    odds = (layout.obsm["true_proportions"].to_numpy() + 0.01) * np.sqrt(sizes[types].to_numpy(float))
    numbers = rng.multinomial(rng.integers(5, 15, len(odds)), odds / odds.sum(axis=1, keepdims=True))
    rows = np.concatenate([np.repeat(np.arange(len(odds)), column) for column in numbers.T])
    members = [np.flatnonzero(cells.obs["truth"] == name) for name in types]
    chosen = np.concatenate([rng.choice(own, total) for own, total in zip(members, numbers.sum(axis=0), strict=True)])
    counts = sparse.csr_matrix((np.ones(len(rows)), (rows, chosen)), (len(odds), cells.n_obs)) @ cells.X
    counts.sum_duplicates()
    counts.data[:] = rng.binomial(np.rint(counts.data).astype(int), min(1, 5000 * len(odds) / counts.sum()))
    counts.eliminate_zeros()
    spots = ad.AnnData(counts.astype(np.float32), var=cells.var[[]], obsm={"spatial": layout.obsm["spatial"]})
    spots.obsm["true_proportions"] = pd.DataFrame(numbers / numbers.sum(axis=1, keepdims=True), spots.obs_names, types)
    return spots


def _mixed_tasks(data: Path) -> Iterator[Task]:
    for name, other, tissue in MIXTURES:
        spots = _mixed(ad.read_h5ad(data / "cells" / f"{name}.h5ad"), np.random.default_rng(0))
        types = list(spots.obsm["true_proportions"])
        markers = read_markers(data / "markers" / f"{tissue}.json")
        cells = ad.read_h5ad(data / "cells" / f"{other}.h5ad")
        yield Task.of("free", name, spots)
        yield Task.of("markers", name, spots, markers={kind: markers[kind] for kind in types})
        yield Task.of("reference", name, spots, reference=labelled(cells[cells.obs["truth"].isin(types)], "truth"))


def whole_transcriptome(data: Path) -> pd.DataFrame:
    scores = {(task.name, task.setting): task.score(_proportions(_fit(task))) for task in _mixed_tasks(data)}
    settings = ("free", "markers", "reference")
    rows = [
        (f"`{name}`", f"`{other}`", *(_joined([scores[name, setting]]) for setting in settings))
        for name, other, _ in MIXTURES
    ]
    rows.append(("mean", "", *(_joined([scores[name, setting] for name, *_ in MIXTURES]) for setting in settings)))
    return pd.DataFrame(rows, columns=["spots from", "reference from", *(f"{name}: r / RMSE" for name in settings)])


def naming(data: Path) -> pd.DataFrame:
    rows = []
    for source, every in (("`spots/`", tasks(data)), ("mixed from `cells/`", _mixed_tasks(data))):
        for task in every:
            if task.setting == "free":  # it comes before the other tasks on the same spots
                fitted = _fit(task)
                r = correlations(_proportions(fitted).to_numpy(), task._truth.to_numpy())
            elif task.setting in {"markers", "reference"}:
                named = cf.tl.name_factors(fitted, **_evidence(task), copy=True)
                for at in np.flatnonzero(r.max(axis=1) > 0.5):
                    kind = task._truth.columns[r[at].argmax()]
                    found = named.uns["snmf"]["match_scores"].iloc[at].idxmax()
                    outcome = "right" if found == kind.replace("/", "_") else "wrong"
                    kept = named.uns["snmf"]["factors"][at] == fitted.uns["snmf"]["factors"][at]
                    rows.append(
                        (source, task.setting, "unnamed" if kept else outcome, _misnamed(fitted, task, at, kind))
                    )
    table = pd.DataFrame(rows, columns=["data", "evidence", "outcome", "misnamed"])
    table = table.assign(**{outcome: table["outcome"] == outcome for outcome in ("right", "wrong", "unnamed")})
    sums = table.drop(columns="outcome").assign(factors=1).groupby(["data", "evidence"], as_index=False).sum()
    sums = sums[["data", "evidence", "factors", "right", "wrong", "unnamed", "misnamed"]]
    return sums.rename(columns={"misnamed": "named with its type withheld"})


def _misnamed(fitted: ad.AnnData, task: Task, factor: int, withheld: str) -> bool:
    evidence = _evidence(task)
    if task.markers is None:
        evidence["reference"] = task.reference[task.reference.obs[task.reference_labels_key] != withheld]
    else:
        evidence["markers"] = {name: genes for name, genes in task.markers.items() if name != withheld}
    named = cf.tl.name_factors(fitted, **evidence, copy=True)
    return named.uns["snmf"]["factors"][factor] != fitted.uns["snmf"]["factors"][factor]


def pdac(data: Path) -> pd.DataFrame:
    slide, cells = (ad.read_h5ad(data / "tissue" / f"{name}.h5ad") for name in ("pdac_a", "pdac_a_ref"))
    cf.tl.snmf_deconvolve(slide, reference=cells, reference_labels_key="cell_type")
    slide = slide[slide.obs["region"].notna()]
    rows = []
    for stem, region in (("Cancer", "Cancer"), ("Ductal", "Duct Epithelium"), ("Acinar", "Pancreatic")):
        share = _proportions(slide).filter(like=stem).sum(axis=1).astype(float)
        means = share.groupby(slide.obs["region"], observed=True).mean()
        area = roc_auc_score(slide.obs["region"] == region, share)
        rows.append({"cells": stem, **means, "expected region": region, "AUC": area})
    return pd.DataFrame(rows)


def _section_share(proportions: pd.DataFrame, section: pd.Series) -> float:
    means = proportions.groupby(section, observed=True).transform("mean")
    return float(means.var().sum() / proportions.var().sum())


def _by_section(slide: ad.AnnData, rank: int) -> Iterator[tuple[str, pd.DataFrame]]:
    yield "with", _proportions(cf.tl.snmf_deconvolve(slide, rank, library_key="section", copy=True))
    # Moved apart, the sections still share no neighbours, but the model takes them for one.
    apart, positions = slide.copy(), np.asarray(slide.obsm["spatial"], float)
    apart.obsm["spatial"] = positions + 3 * np.ptp(positions) * slide.obs["section"].cat.codes.to_numpy()[:, None]
    yield "without", _proportions(cf.tl.snmf_deconvolve(apart, rank, copy=True))


def sections(data: Path) -> pd.DataFrame:
    slide, rows = ad.read_h5ad(data / "tissue" / "her2st.h5ad"), []
    known = slide.obs[slide.obs["region"].notna() & (slide.obs["region"] != "undetermined")]
    for effects, found in _by_section(slide, known["region"].nunique()):
        dominant = found.idxmax(axis=1)
        within = [
            adjusted_rand_score(own["region"], dominant[own.index])
            for _, own in known.groupby("section", observed=True)
        ]
        rows.append(
            {
                "section effects": effects,
                "variance between sections": _section_share(found, slide.obs["section"]),
                "ARI with sections": adjusted_rand_score(slide.obs["section"], dominant),
                "ARI with regions": adjusted_rand_score(known["region"], dominant[known.index]),
                "the same within a section, mean": np.mean(within),
            }
        )
    return pd.DataFrame(rows)


def simulated_sections(data: Path) -> pd.DataFrame:
    rows = []
    for spread in (0.0, 0.3, 0.6, 1.0):
        slide = cf.datasets.simulate_spots(2500, n_sections=4, section_effect=spread)
        row = {"`section_effect`": f"{spread:g}"}
        for effects, found in _by_section(slide, 5):
            row[f"r {effects} section effects"] = cf.metrics.proportion_scores(slide.obsm["true_proportions"], found)[
                "r"
            ]
        rows.append(row)
    return pd.DataFrame(rows)


def draw_melanoma(data: Path) -> None:
    slide = ad.read_h5ad(data / "tissue" / "melanoma.h5ad")
    figure, axes = plt.subplots(2, 4, figsize=(10, 6), layout="constrained")
    for flavor, panels in zip(("default", "paper"), axes, strict=True):
        cf.tl.snmf_deconvolve(slide, 4, flavor=flavor)
        genes = cf.get.top_genes(slide, n_genes=6).groupby("factor", observed=True)["gene"].agg(list)
        cf.pl.spatial_proportions(slide, ax=list(panels), vmax=1)
        for panel, (factor, top) in zip(panels, genes.items(), strict=True):
            panel.set_title(f"{flavor}: {factor}\n{' '.join(top[:3])}\n{' '.join(top[3:])}", fontsize=9)
    FIGURE.parent.mkdir(exist_ok=True)
    figure.savefig(FIGURE, dpi=80)
    Image.open(FIGURE).convert("RGB").quantize(128).save(FIGURE, optimize=True)  # a palette keeps the file small


STUDIES = (seeds, losses, whole_transcriptome, naming, pdac, sections, simulated_sections)

if __name__ == "__main__":
    draw_melanoma(Path(sys.argv[1]))
