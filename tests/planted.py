"""Small data with known structure."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

SLOTS = ["obs", "var", "obsm", "varm", "obsp", "varp", "uns", "layers"]
TYPES = ["A", "B", "C", "D"]
GENES = [f"G{number:03d}" for number in range(160)]
MARKERS = {name: GENES[20 * at : 20 * at + 5] for at, name in enumerate(TYPES)}


def signatures():
    """Types by genes, rows summing to one. Each type raises 20 genes, of which five are its markers."""
    rng = np.random.default_rng(100)
    rates = np.tile(rng.gamma(2, 1, len(GENES)) + 0.2, (len(TYPES), 1))
    for at in range(len(TYPES)):
        rates[at, 20 * at : 20 * at + 20] *= 10
    return rates / rates.sum(axis=1, keepdims=True)


def _object(counts, prefix):
    names = [f"{prefix}{number}" for number in range(len(counts))]
    return AnnData(sparse.csr_matrix(counts.astype(np.float32)), pd.DataFrame(index=names), pd.DataFrame(index=GENES))


def planted_cells(n=240, seed=0):
    rng = np.random.default_rng(seed)
    kinds = rng.permutation(np.arange(n) % len(TYPES))
    adata = _object(rng.poisson(signatures()[kinds] * rng.uniform(200, 600, (n, 1))), "cell")
    adata.obs["truth"] = pd.Categorical(np.array(TYPES)[kinds])
    adata.obs["labels"] = adata.obs["truth"].where(np.arange(n) % 8 == 0)
    return adata


def planted_spots(side=14, seed=0):
    """A square slide on which each type is dense in one corner."""
    rng = np.random.default_rng(seed)
    positions = np.column_stack(np.divmod(np.arange(side**2), side)).astype(float)
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * (side - 1)
    shares = np.exp(-((positions[:, None] - corners) ** 2).sum(axis=2) / (side**2 / 4))
    shares /= shares.sum(axis=1, keepdims=True)
    adata = _object(rng.poisson(shares @ signatures() * rng.uniform(1000, 2000, (side**2, 1))), "spot")
    adata.obsm["spatial"] = positions
    adata.obsm["truth"] = pd.DataFrame(shares, adata.obs_names, TYPES)
    return adata


def with_background(adata, n_genes=6000):
    """Add genes that every type has alike, which hold as many counts as the rest, and shuffle the columns."""
    rng = np.random.default_rng(200)
    rates, order = rng.dirichlet(np.full(n_genes, 2.0)), rng.permutation(n_genes + adata.n_vars)
    depths = np.asarray(adata.X.sum(axis=1))
    background = np.random.default_rng(int(depths.sum())).poisson(depths * rates).astype(np.float32)
    var = pd.DataFrame(index=[*adata.var_names, *(f"B{number:04d}" for number in range(n_genes))])
    counts = sparse.hstack([adata.X, sparse.csr_matrix(background)], format="csr")
    return AnnData(counts[:, order], adata.obs.copy(), var.iloc[order], obsm=dict(adata.obsm))


def slot_names(adata):
    return [list(getattr(adata, slot).keys()) for slot in SLOTS]


def snapshot(adata):
    """Everything that a failed call must leave alone, by value."""
    raw = None if adata.raw is None else (adata.raw.X, adata.raw.var)
    return fingerprint({"X": adata.X, "raw": raw, **{slot: getattr(adata, slot) for slot in SLOTS}})


def fingerprint(value):
    if isinstance(value, pd.DataFrame):
        return list(value.index), [
            (name, repr(column.dtype), list(map(repr, column))) for name, column in value.items()
        ]
    if isinstance(value, Mapping):
        return {name: fingerprint(entry) for name, entry in value.items()}
    if sparse.issparse(value):
        return value.format, fingerprint(value.toarray())
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.shape, str(value.dtype), value.tobytes()
    return [fingerprint(entry) for entry in value] if isinstance(value, list | tuple | np.ndarray) else repr(value)


def store_fit(adata, tool, factors, scores, loadings, *, used, empty, markers=None, obs=None, params=None):
    """Lay out a fit with known answers by hand, as the first release stored it."""
    columns = [name.replace("/", "_") for name in factors]
    scores, loadings = scores.astype(np.float32), loadings.astype(np.float32)
    model = {"genes": adata.var_names[used].to_numpy(object), "loadings": loadings[used]}
    adata.uns[tool] = {"format_version": 1, "tool": tool, "factors": np.array(factors, object), "model": model}
    adata.uns[tool]["params"] = {"flavor": "default", **(params or {})}
    if tool == "snmf":
        adata.obsm["snmf_proportions"] = pd.DataFrame(scores, adata.obs_names, columns)
    else:
        adata.obsm[f"X_{tool}"] = scores
    for name, values in {"loadings": loadings, "markers": markers}.items():
        if values is not None:
            adata.varm[f"{tool}_{name}"] = values if tool == "gpnmf" else pd.DataFrame(values, adata.var_names, columns)
    adata.var[f"{tool}_used"] = used
    for suffix, values in {**(obs or {}), "_empty": empty}.items():
        adata.obs[tool + suffix] = values


def thinned(adata, rates, seed=0):
    adata = adata.copy()
    adata.X = sparse.csr_matrix(np.random.default_rng(seed).binomial(adata.X.toarray().astype(int), rates))
    return adata


def reference(cells=None):
    return {"reference": planted_cells(400, 3) if cells is None else cells, "reference_labels_key": "truth"}


def neighbours(adata):
    return NearestNeighbors(n_neighbors=10).fit(adata.obsm["X_gpnmf"]).kneighbors(return_distance=False)
