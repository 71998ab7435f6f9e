"""cellfactor's tools, called as a user would: on the counts as they are, with default settings."""

from functools import partial

import numpy as np
import pandas as pd

import cellfactor as cf
from benchmarks.common import Method
from benchmarks.suites import annotation, deconvolution, embedding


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


def deconvolve(task: deconvolution.Task, flavor: str = "default") -> pd.DataFrame:
    cf.tl.snmf_deconvolve(
        task.query,
        task.n_components,
        markers=task.markers,
        reference=task.reference,
        reference_labels_key=task.reference_labels_key,
        library_key=task.library_key,
        flavor=flavor,
    )
    # The stored column names have "/" replaced, and the truth's have not.
    return task.query.obsm["snmf_proportions"].set_axis(list(task.query.uns["snmf"]["factors"]), axis=1)


def embed(task: embedding.Task, flavor: str = "default") -> np.ndarray:
    cf.tl.gpnmf(task.query, flavor=flavor)
    return task.query.obsm["X_gpnmf"]


ANNOTATION = (
    Method("cellfactor", "`annotate_anmf`", annotate),
    Method(
        "cellfactor-paper", '`annotate_anmf`, `flavor="paper"`', partial(annotate, flavor="paper"), annotation.SETTINGS
    ),
)
DECONVOLUTION = (
    Method("cellfactor", "`snmf_deconvolve`", deconvolve),
    Method(
        "cellfactor-paper",
        '`snmf_deconvolve`, `flavor="paper"`',
        partial(deconvolve, flavor="paper"),
        ("free", "regions"),
    ),
)
EMBEDDING = (
    Method("cellfactor", "`gpnmf`", embed),
    *(
        Method(f"cellfactor-{flavor}", f'`gpnmf`, `flavor="{flavor}"`', partial(embed, flavor=flavor))
        for flavor in ("paper", "nmf", "masked", "gnmf", "rnmf", "rgnmf")
    ),
)
