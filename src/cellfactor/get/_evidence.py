from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cellfactor._names import UNKNOWN
from cellfactor.geometry import group_means
from cellfactor.get._top_genes import check_n_genes
from cellfactor.input import Source, lookup, match_model, read_expression
from cellfactor.methods.annotation import PopulationModel, find_reasons
from cellfactor.results import read_fit, shown_genes, stored_gene_names, stored_model

if TYPE_CHECKING:
    from anndata import AnnData


def evidence(adata: AnnData, groupby: str | None = None, *, key: str = "anmf", n_genes: int = 10) -> pd.DataFrame:
    """Say why each cluster or population got its name.

    Parameters
    ----------
    adata
        An object annotated by :func:`~cellfactor.tl.annotate_anmf` with the default flavor. Its expression is read.
    groupby
        A column of `obs` with clusters. By default the populations: the calls, with the unknown ones numbered.
    key
        The stem under which the fit is stored.
    n_genes
        The most genes in a list.

    Returns
    -------
    A row for each group.

    `n_cells`
        Its size, without cells that have no counts.
    `call`, `probability`
        Its one name, or `"Unknown"`, and the mean probability of that among its cells.
    `runner_up`, `runner_up_probability`
        The likeliest other answer, not counting the call's own subtypes.
    `supporting`, `missing`
        The call's markers that are on in the group, and those that are off. A type without markers has its ten most
        specific genes in the reference or the named cells. An unknown group is missing the genes of its runner-up.
    `unexplained`
        Genes at four times both their level in the called type and that in the usual other group.

    Examples
    --------
    >>> cf.tl.annotate_anmf(cells, markers)  # doctest: +SKIP
    >>> cf.get.evidence(cells, groupby="leiden")  # doctest: +SKIP
    """
    check_n_genes(n_genes)
    fit = read_fit(adata, key, "anmf")
    model, params = stored_model(fit.record), fit.params
    if not isinstance(model, PopulationModel):
        raise ValueError(
            f"The fit {key!r} has no probabilities. Run cf.tl.annotate_anmf again, with the default flavor."
        )
    column = lookup(adata.obs, groupby or f"{key}_population", "groupby", "adata.obs")
    data = read_expression(adata, Source.of_fit(adata, params), None, features=model.genes)
    model = match_model(model, stored_gene_names(fit.record), data, None)[0]
    assert isinstance(model, PopulationModel)
    rows = data.expression.kept & column.notna().to_numpy()
    if not rows.any():
        raise ValueError(f"obs[{groupby!r}] puts no cell in a group. Pass another groupby.")
    groups = pd.Categorical(column[rows]).remove_unused_categories()
    codes, hierarchy = groups.codes.astype(np.intp), model.hierarchy

    means, names = group_means(fit.scores[rows], codes), pd.Index([*hierarchy.names, UNKNOWN], dtype=object)
    table = np.zeros((len(means), len(names)), np.float32)
    table[:, np.append(~hierarchy.is_parent, True)] = np.column_stack([means, (1 - means.sum(axis=1)).clip(0)])
    # The stored name knows of the user's labels too, so it stands wherever a group has only one.
    slot = f"{key}_group" if groupby is not None and groupby == params.get("groupby") else key
    stored = pd.Series(names.get_indexer(adata.obs[slot][rows].astype(object))).groupby(codes).agg(["min", "max"])
    agreed = (stored["min"] == stored["max"]) & (stored["min"] >= 0)
    calls = np.where(agreed, stored["min"], hierarchy.call(table)[0] % len(names))
    totals, at = hierarchy.totals(table).clip(0, 1), np.arange(len(calls))
    own = np.pad(hierarchy.within | hierarchy.within.T, (0, 1)) | np.eye(len(names), dtype=bool)
    rivals = np.where(own[calls] | np.append(hierarchy.is_parent, False), -1, totals).argmax(axis=1)

    cells = data.expression.take_rows(rows[data.expression.kept])
    reasons = find_reasons(model, cells, codes, np.where(calls < len(names) - 1, calls, -1), rivals)
    genes = shown_genes(data.genes.by_name.loc[model.genes], fit.record)
    return pd.DataFrame(
        {
            "n_cells": np.bincount(codes),
            "call": names[calls],
            "probability": totals[at, calls],
            "runner_up": names[rivals],
            "runner_up_probability": totals[at, rivals],
            **{
                kind: [list(genes[getattr(reason, kind)[:n_genes]]) for reason in reasons]
                for kind in reasons[0]._fields
            },
        },
        groups.categories.rename(groupby or "population"),
    )
