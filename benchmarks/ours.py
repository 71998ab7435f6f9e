"""cellfactor's tools, called as a user would: on the counts as they are, with default settings."""

from functools import partial

import numpy as np
import pandas as pd

import cellfactor as cf
from benchmarks.common import SEEDS, Method
from benchmarks.suites import annotation, batches, deconvolution, domains, embedding, programs, split_counts


def annotate(task: annotation.Task, flavor: str = "default") -> annotation.Calls:
    cf.tl.annotate_anmf(
        task.query,
        task.markers,
        labels_key=task.labels_key,
        reference=task.reference,
        reference_labels_key=task.reference_labels_key,
        flavor=flavor,
        rng=task.seed,
    )
    return annotation.Calls(task.query.obs["anmf"], task.query.obs["anmf_confidence"])


def deconvolve(task: deconvolution.Task, flavor: str = "default") -> deconvolution.Estimate:
    cf.tl.snmf_deconvolve(
        task.query,
        task.n_components,
        markers=task.markers,
        reference=task.reference,
        reference_labels_key=task.reference_labels_key,
        library_key=task.library_key,
        flavor=flavor,
        rng=task.seed,
    )
    # The stored column names have "/" replaced, and the truth's have not.
    obsm, record = task.query.obsm, task.query.uns["snmf"]
    proportions = obsm["snmf_proportions"].set_axis(record["factors"], axis=1)
    if flavor == "paper":
        return deconvolution.Estimate(proportions)
    errors, reliability = obsm["snmf_errors"].set_axis(record["factors"], axis=1), record["reliability"]
    return deconvolution.Estimate(proportions, errors, pd.Series(reliability, record["factors"]))


def deconvolve_halves(task: split_counts.Task) -> list[deconvolution.Estimate]:
    return [deconvolve(half) for half in task.halves]


def find_domains(task: domains.Task) -> pd.Series:
    cf.tl.spatial_domains(task.query, task.n_domains, rng=task.seed)
    return task.query.obs["domain"]


def embed(task: embedding.Task, flavor: str = "default") -> np.ndarray:
    cf.tl.gpnmf(task.query, flavor=flavor, rng=task.seed)
    return task.query.obsm["X_gpnmf"]


def integrate(task: batches.Task, *, correct: bool = True) -> np.ndarray:
    cf.tl.gpnmf(task.query, batch_key=task.batch_key if correct else None, rng=task.seed)
    return task.query.obsm["X_gpnmf"]


def find_programs(task: programs.Task, n_starts: int = 10) -> programs.Programs:
    def fit(seed: int) -> tuple[np.ndarray, np.ndarray]:
        cf.tl.gpnmf(task.query, task.n_components, n_starts=n_starts, rng=seed)
        return np.array(task.query.obsm["gpnmf_usages"]), np.array(task.query.varm["gpnmf_loadings"])

    return programs.Programs(*fit(task.seed), other_usages=fit(task.other_seed)[0])


_default = partial(Method, "cellfactor", seeds=SEEDS)
ANNOTATION = (
    _default("`annotate_anmf`", annotate),
    Method(
        "cellfactor-paper", '`annotate_anmf`, `flavor="paper"`', partial(annotate, flavor="paper"), annotation.SETTINGS
    ),
)
DECONVOLUTION = (
    _default("`snmf_deconvolve`", deconvolve),
    Method(
        "cellfactor-paper",
        '`snmf_deconvolve`, `flavor="paper"`',
        partial(deconvolve, flavor="paper"),
        ("free", "regions", "mixtures, free"),
    ),
)
SPLIT_COUNTS = (_default("`snmf_deconvolve`", deconvolve_halves),)
DOMAINS = (_default("`spatial_domains`", find_domains),)
BATCHES = (
    _default("`gpnmf` with `batch_key`", integrate),
    Method("cellfactor-uncorrected", "`gpnmf`, uncorrected", partial(integrate, correct=False), seeds=SEEDS),
)
PROGRAMS = (
    _default("`gpnmf` with `n_starts=10`", find_programs),
    Method("cellfactor-one-start", "`gpnmf`", partial(find_programs, n_starts=1), seeds=SEEDS),
)
EMBEDDING = (
    _default("`gpnmf`", embed),
    *(
        Method(f"cellfactor-{flavor}", f'`gpnmf`, `flavor="{flavor}"`', partial(embed, flavor=flavor))
        for flavor in ("paper", "nmf", "masked", "gnmf", "rnmf", "rgnmf")
    ),
)
