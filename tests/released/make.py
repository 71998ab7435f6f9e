"""Write the fixtures of the installed cellfactor's format: every tool and flavor, on simulated data.

Run it once when a format is released, and never again for that format. Format 1 is from commit 6991871.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import cellfactor as cf
from cellfactor.results._slots import scores_slot

sys.path.insert(0, str(Path(__file__).parents[1]))
from planted import planted_cells, planted_spots, signatures

GENES = np.arange(signatures().shape[1]) % 2 == 0
cells, spots, atlas = (data[:, GENES].copy() for data in (planted_cells(96), planted_spots(8), planted_cells(96, 1)))
markers = {name: list(cells.var_names[10 * at : 10 * at + 4]) for at, name in enumerate(["A", "B/b", "C", "D"])}
reference = {"reference": atlas, "reference_labels_key": "truth"}
cells.obs["batch"] = np.resize(["x", "y"], cells.n_obs)
spots.obs["section"] = np.where(np.arange(spots.n_obs) < 32, "left", "right")

cf.tl.annotate_anmf(cells, {name: markers[name] for name in list(markers)[:3]}, key_added="by_markers")
cf.tl.annotate_anmf(cells, labels_key="labels", batch_key="batch", key_added="by_labels")
cf.tl.annotate_anmf(cells, **reference, key_added="by_reference")
cf.tl.annotate_anmf(cells, markers, flavor="paper", key_added="scanmf")
for flavor in ("default", "paper", "nmf", "masked", "gnmf", "rnmf", "rgnmf"):
    cf.tl.gpnmf(cells, 4, flavor=flavor, max_iter=20, key_added=flavor)
cf.tl.gpnmf(cells, 4, n_starts=2, batch_key="batch", key_added="corrected")
cf.tl.select_rank(cells, [3, 4, 5, 6])
cf.pp.marker_matrix(cells, markers)

cf.tl.snmf_deconvolve(spots, 4, key_added="free")
cf.tl.snmf_deconvolve(spots, 4, loss="gamma_poisson", tau=0.7, key_added="named")
cf.tl.name_factors(spots, markers, key="named")
cf.tl.snmf_deconvolve(spots, markers=markers | {"absent": list(cells.var_names[60:64])}, key_added="by_markers")
cf.tl.snmf_deconvolve(spots, 5, **reference, library_key="section", key_added="by_reference")
cf.tl.snmf_deconvolve(spots, 4, flavor="paper", n_starts=2, max_iter=50, key_added="paper")
cf.tl.spatial_domains(spots, 4, key_added="layers")
cf.tl.spatial_domains(spots, 3, use_rep="free_proportions", key_added="niches")

folder = Path(__file__).parent / f"format_{spots.uns['free']['format_version']}"
folder.mkdir()
for name, adata in {"cells": cells, "spots": spots}.items():
    for key in [key for key, entry in adata.uns.items() if "format_version" in entry]:
        projected = cf.tl.project(adata, adata, key=key, copy=True)
        adata.obsm[f"projected_{key}"] = projected.obsm[scores_slot(key, adata.uns[key]["tool"])]
        if key in projected.obs:
            adata.obs[f"projected_{key}"] = projected.obs[key]
    adata.write_h5ad(folder / f"{name}.h5ad")
    with TemporaryDirectory() as scratch:
        adata.write_zarr(scratch)
        shutil.make_archive(folder / f"{name}.zarr", "xztar", scratch)
