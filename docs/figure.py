"""Draw the README's figure. The first run downloads two small datasets and the ScType markers."""

from pathlib import Path

import matplotlib.pyplot as plt

import cellfactor as cf

cells = cf.datasets.pancreas_baron()
cf.tl.annotate_anmf(cells, cf.datasets.sctype_markers("Pancreas"))
cells.obs["cell_type"] = cells.obs["cell_type"].cat.rename_categories({"gamma": "gamma (PP)"})
slide = cf.datasets.visium_mouse_brain()
cf.tl.snmf_deconvolve(slide, 12)

figure = plt.figure(figsize=(11, 3.8), layout="constrained")
left, right = (half.subplots() for half in figure.subfigures(1, 2, width_ratios=[1, 1.25]))
cf.pl.confusion(cells, "cell_type", ax=left)
left.set_title("Human pancreas, from ScType's markers", fontsize=10)
cf.pl.spatial_proportions(slide, kind="pies", ax=right)
right.set_title("Mouse brain, with no reference", fontsize=10)
figure.savefig(Path(__file__).parent / "_static" / "overview.png", dpi=150)
