"""Annotate, embed and deconvolve the blood cells that come with scanpy. The plots go to ./figures."""

from pathlib import Path

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans

import cellfactor as cf

# 700 cells from 10x Genomics (Zheng et al. 2017). They come log-normalised, which their totals let us undo.
pbmc = sc.datasets.pbmc68k_reduced()
counts = np.rint(np.expm1(pbmc.raw.X.toarray()) * pbmc.obs[["n_counts"]].to_numpy() / 1e4)
lineages = {
    "CD14+ Monocyte": "Monocyte",
    "CD19+ B": "B",
    "CD34+": "Progenitor",
    "CD56+ NK": "NK",
    "Dendritic": "Dendritic",
}
truth = pbmc.obs["bulk_labels"].astype(str).map(lambda label: lineages.get(label, "T")).astype("category")
cells = AnnData(counts, truth.to_frame("truth"), pd.DataFrame(index=pbmc.raw.var_names))

# Annotate from a few well-known markers.
markers = {
    "B": ["CD79A", "CD79B", "MS4A1"],
    "Dendritic": ["FCER1A", "CST3", "LYZ", "CLEC10A"],
    "Monocyte": ["FCGR3A", "LST1", "AIF1", "CFD"],
    "NK": ["GNLY", "NKG7", "GZMB", "FGFBP2"],
    "Progenitor": ["PRSS57", "SPINK2", "EGFL7"],
    "T": ["CD3D", "CD3E", "CD2", "IL32"],
}
cf.tl.annotate_anmf(cells, markers)
print(f"annotation accuracy: {(cells.obs['anmf'].astype(str) == truth.astype(str)).mean():.3f}")

# Embed, and see how well plain k-means finds the lineages there.
cf.tl.gpnmf(cells)
clusters = KMeans(truth.nunique(), n_init=10, random_state=0).fit_predict(cells.obsm["X_gpnmf"])
print(f"embedding ARI: {cf.metrics.clustering_scores(truth, clusters)['ari']:.3f}")

# Make a slide of ten cells a spot, on which four lineages each favour a corner.
rng = np.random.default_rng(0)
types = ["B", "Dendritic", "Monocyte", "T"]
positions = np.column_stack(np.divmod(np.arange(400), 20))
odds = np.exp(-((positions[:, None] - [[0, 0], [0, 19], [19, 0], [19, 19]]) ** 2).sum(axis=2) / 150)
n_cells = rng.multinomial(10, odds / odds.sum(axis=1, keepdims=True))
pools = [counts[truth == name] for name in types]
spots = [sum(rng.choice(pool, n).sum(axis=0) for pool, n in zip(pools, row, strict=True)) for row in n_cells]
slide = AnnData(np.array(spots), var=cells.var[[]], obsm={"spatial": positions})

# Deconvolve it with no reference, then pair the factors with the lineages.
cf.tl.snmf_deconvolve(slide, len(types))
correlations = np.corrcoef(n_cells.T, slide.obsm["snmf_proportions"].T)[: len(types), len(types) :]
print(f"deconvolution correlation: {correlations[linear_sum_assignment(-correlations)].mean():.3f}")

folder = Path("figures")
folder.mkdir(exist_ok=True)
figures = {
    "markers": cf.pl.factor_marker_heatmap(cells, return_fig=True),
    "rs_plot": cf.pl.rs_plot(cells, labels_key="truth", return_fig=True),
    "proportions": cf.pl.spatial_proportions(slide, return_fig=True),
}
for name, figure in figures.items():
    figure.savefig(folder / f"{name}.png", dpi=120, bbox_inches="tight")
print(f"plots saved in {folder.resolve()}")
