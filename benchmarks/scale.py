"""Time, memory and accuracy at atlas size: `python -m benchmarks.scale DATA`.

The inputs are real cells, resampled and thinned, so their truth is known.
"""

import argparse
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from pynndescent import PyNNDescentTransformer
from scipy import sparse
from scipy.spatial import KDTree
from scipy.stats import mode
from sklearn.neighbors import NearestNeighbors

import cellfactor as cf
from benchmarks import report
from benchmarks.common import read_markers

RARE = "Platelet"
VERSIONS = 16  # thinned copies of each cell; drawing a million cells' counts anew would take longer than any fit


def resampled(source: ad.AnnData, rows: np.ndarray, kept: float, rng: np.random.Generator) -> ad.AnnData:
    pool = sparse.vstack([source.X] * VERSIONS, format="csr")
    pool.data = rng.binomial(pool.data.astype(int), kept).astype(np.float32)
    pool.eliminate_zeros()
    X = pool[rows + source.n_obs * rng.integers(VERSIONS, size=len(rows))]
    return ad.AnnData(X, source.obs.iloc[rows].set_axis(np.arange(len(rows)).astype(str)), source.var[[]])


def atlas(data: Path, n_cells: int) -> ad.AnnData:
    """Draw blood cells with about 700 stored values each, of which 0.1% are of the rare type."""
    source, rng = ad.read_h5ad(data / "cells" / "pbmc3k.h5ad"), np.random.default_rng(0)
    rare = (source.obs["truth"] == RARE).to_numpy()
    odds = np.where(rare, 0.001 / rare.sum(), 0.999 / (~rare).sum())
    return resampled(source, rng.choice(source.n_obs, n_cells, p=odds), 0.78, rng)


def bins(data: Path, n_bins: int) -> tuple[ad.AnnData, ad.AnnData]:
    """Draw a square slide whose bins each hold a sixth of one cell, in patches of one type, and a reference for it."""
    source, rng = ad.read_h5ad(data / "spots" / "merfish_hypothalamus_ref.h5ad"), np.random.default_rng(0)
    source, reference = source[::2].copy(), source[1::2].copy()
    positions = np.column_stack(np.divmod(np.arange(n_bins), int(n_bins**0.5)))
    centres = positions[rng.choice(n_bins, n_bins // 400)]
    codes = source.obs["cell_type"].cat.codes.to_numpy()
    kinds = rng.integers(codes.max() + 1, size=len(centres))[KDTree(centres).query(positions)[1]]
    rows = np.zeros(n_bins, int)
    for kind in np.unique(kinds):
        rows[kinds == kind] = rng.choice(np.flatnonzero(codes == kind), (kinds == kind).sum())
    slide = resampled(source, rows, 1 / 6, rng)
    slide.obsm["spatial"] = positions
    return slide, reference


def measured(call: Callable[[], object], adata: ad.AnnData) -> list[str]:
    """Return the time, and the peak of new memory beside the stored input's."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start = perf_counter()  # in a run of its own, since tracing slows a call
    call()
    seconds = perf_counter() - start
    stored = adata.X.data.nbytes + adata.X.indices.nbytes
    return [f"{adata.n_obs:,}", f"{seconds:.2f}", f"{stored / 2**30:.2f}", f"{peak / 2**30:.2f}"]


def vote(cells: ad.AnnData) -> str:
    """Score a vote of 15 neighbours, among 5,000 cells and 20 rare ones so that copies of a cell do not decide it."""
    rows = np.union1d(np.arange(min(5000, cells.n_obs)), np.flatnonzero(cells.obs["truth"] == RARE)[:20])
    truth = cells.obs["truth"].cat.codes.to_numpy()[rows]
    near = NearestNeighbors(n_neighbors=15).fit(cells.obsm["X_gpnmf"][rows]).kneighbors(return_distance=False)
    hits, rare = mode(truth[near], axis=1).mode == truth, (cells.obs["truth"].iloc[rows] == RARE).to_numpy()
    return f"{hits.mean():.3f}; rare {hits[rare].mean():.2f}"


def accuracy(found: pd.Series, truth: pd.Series) -> str:
    hits, rare = found.to_numpy(str) == truth.to_numpy(str), truth.to_numpy(str) == RARE
    return f"{hits.mean():.3f}" + (f"; rare {hits[rare].mean():.2f}" if rare.any() else "")


class _Search(PyNNDescentTransformer):
    """scanpy's own search, on every core. Newer pynndescent returns a sparse array, which scanpy 1.11 cannot read."""

    def fit_transform(self, X: np.ndarray, y: None = None) -> sparse.csr_matrix:
        return sparse.csr_matrix(super().fit_transform(X))


def scanpy_graph(cells: ad.AnnData) -> str:
    """Time the usual steps from raw counts to a graph. This overwrites the counts."""
    start = perf_counter()
    sc.pp.normalize_total(cells, target_sum=1e4)
    sc.pp.log1p(cells)
    # From a sample, since scanpy's copies of a million cells would not fit beside them.
    found = sc.pp.highly_variable_genes(cells[:200_000].copy(), n_top_genes=2000, inplace=False)
    cells = ad.AnnData(cells.X[:, found["highly_variable"].to_numpy()])
    sc.pp.pca(cells)
    sc.pp.neighbors(cells, transformer=_Search(n_neighbors=15, n_jobs=-1, random_state=0))
    return f"{perf_counter() - start:.2f}"


def cell_rows(data: Path, n_cells: int, *, peer: bool) -> Iterator[list[str]]:
    cells, markers = atlas(data, n_cells), read_markers(data / "markers" / "pbmc.json")
    figures = measured(lambda: cf.tl.annotate_anmf(cells, markers), cells)
    yield ["`annotate_anmf`", *figures, accuracy(cells.obs["anmf"], cells.obs["truth"])]
    yield ["`gpnmf`", *measured(lambda: cf.tl.gpnmf(cells), cells), vote(cells)]
    yield ["`mutual_knn_graph`", *measured(lambda: cf.pp.mutual_knn_graph(cells, use_rep="X_gpnmf"), cells), ""]
    if peer:
        yield ["scanpy: variable genes, PCA and neighbours", f"{n_cells:,}", scanpy_graph(cells), "", "", ""]


def bin_rows(data: Path, n_bins: int) -> Iterator[list[str]]:
    slide, reference = bins(data, n_bins)
    figures = measured(
        lambda: cf.tl.snmf_deconvolve(slide, reference=reference, reference_labels_key="cell_type"), slide
    )
    yield ["`snmf_deconvolve`, reference", *figures, accuracy(slide.obs["snmf"], slide.obs["cell_type"])]
    figures = measured(lambda: cf.tl.snmf_deconvolve(slide, 8), slide)
    matched = cf.metrics.clustering_scores(slide.obs["cell_type"], slide.obs["snmf"])["accuracy"]
    yield ["`snmf_deconvolve`, free", *figures, f"{matched:.3f}"]
    figures = measured(lambda: cf.tl.spatial_domains(slide, 8), slide)
    matched = cf.metrics.clustering_scores(slide.obs["cell_type"], slide.obs["domain"])["accuracy"]
    yield ["`spatial_domains`", *figures, f"{matched:.3f}"]


def cluster_rows(data: Path, n_cells: int) -> Iterator[list[str]]:
    """Annotate from a file, through two worker processes whose memory together is less than the matrix."""
    import h5py
    from distributed import Client

    cells, markers = atlas(data, n_cells), read_markers(data / "markers" / "pbmc.json")
    cf.tl.annotate_anmf(cells, markers)
    stored = cells.X.data.nbytes + cells.X.indices.nbytes
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with tempfile.TemporaryDirectory() as folder, Client(**options, memory_limit="700MiB"):
        ad.AnnData(cells.X).write_h5ad(path := Path(folder) / "cells.h5ad")
        with h5py.File(path) as file:
            lazy = ad.AnnData(ad.experimental.read_elem_lazy(file["X"], chunks=(5000, -1)), var=cells.var[[]])
            start = perf_counter()
            cf.tl.annotate_anmf(lazy, markers)
            seconds = perf_counter() - start
    agreement = np.mean(lazy.obs["anmf"].to_numpy(str) == cells.obs["anmf"].to_numpy(str))
    name = "`annotate_anmf`, two workers of 700 MiB"
    yield [name, f"{n_cells:,}", f"{seconds:.2f}", f"{stored / 2**30:.2f}", "", f"{agreement:.4f} as in memory"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cells", type=int, nargs="*", default=[20_000, 200_000, 1_000_000])
    parser.add_argument("--bins", type=int, nargs="*", default=[5_000, 50_000, 500_000])
    parser.add_argument("--cluster", type=int, nargs="*", default=[300_000])
    parser.add_argument("--peer-up-to", type=int, default=1_000_000, help="the most cells to give scanpy")
    parser.add_argument("--table", type=Path, default=Path("docs/tables/scale.md"))
    args = parser.parse_args()
    sc.settings.verbosity = 0
    list(cell_rows(args.data, 26_000, peer=args.peer_up_to > 0)), list(bin_rows(args.data, 2000))  # the warm-up
    groups = [
        *(cell_rows(args.data, size, peer=size <= args.peer_up_to) for size in args.cells),
        *(bin_rows(args.data, size) for size in args.bins),
        *(cluster_rows(args.data, size) for size in args.cluster),
    ]
    rows = []
    for group in groups:
        for row in group:
            rows.append(row)
            print(*row, sep=" | ", flush=True)
    header = ["call", "rows", "time (s)", "input (GiB)", "peak on top (GiB)", "accuracy"]
    report.write_table(args.table, header, sorted(rows, key=lambda row: row[0]))


if __name__ == "__main__":
    main()
