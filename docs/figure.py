"""Draw the README's figure. The first run downloads two small datasets and the ScType markers."""

from pathlib import Path

import matplotlib.pyplot as plt
import scanpy as sc

import cellfactor as cf

cells, markers = cf.datasets.pbmc_kang(), cf.datasets.sctype_markers("Immune system")
cells = cells[cells.obs["condition"] == "CTRL"].copy()
markers = markers[markers["cell_type"].str.contains(" T cells|NKT|killer|onocytes")]
subtypes = [name for name in markers["cell_type"].unique() if name.endswith(" T cells")]
cf.tl.annotate_anmf(cells, markers, hierarchy={"T cells": subtypes})
cf.tl.gpnmf(cells)
sc.pp.neighbors(cells, use_rep="X_gpnmf")
sc.tl.umap(cells)
genes = cf.get.top_genes(cells, "anmf", n_genes=2).groupby("factor", observed=True)["gene"].agg(", ".join)
cells.obs["shown"] = cells.obs["anmf_population"].cat.rename_categories(
    lambda name: f"{name} ({genes[name]})" if name.startswith("Unknown ") else name
)
slide = cf.datasets.visium_mouse_brain()
cf.tl.spatial_domains(slide)

figure = plt.figure(figsize=(11.5, 3.8), layout="constrained")
left, right = (half.subplots() for half in figure.subfigures(1, 2))
sc.pl.umap(cells, color="shown", frameon=False, size=25, legend_fontsize=8, ax=left, show=False)
left.set_title("Blood, from markers with no B or dendritic cells", fontsize=10)
cf.pl.spatial_proportions(slide, ax=right)
right.set_title("Mouse brain, from counts and positions alone", fontsize=10)
figure.savefig(Path(__file__).parent / "_static" / "overview.png", dpi=130)
