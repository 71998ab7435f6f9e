"""Time the kernels against the machine's limits, and every public function: `python -m benchmarks.calls DATA`."""

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from os import environ
from pathlib import Path
from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
import scanpy as sc
from scipy import sparse

import cellfactor as cf
from benchmarks import report, scale
from benchmarks.common import read_markers
from cellfactor.kernels import CPU, Term, as_matrix, single_threaded_blas

# rows, columns, share stored, factors
SHAPES = [
    *((10_000, 2000, 0.15, rank) for rank in (3, 16, 50, 200)),
    (100_000, 2000, 0.01, 16),
    (500, 30_000, 0.2, 16),
    (2000, 2000, 1.0, 16),
]


def fastest(call: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
        plt.close("all")
    return min(times)


def machine_limits() -> tuple[float, float]:
    """Measure the bytes and the floating-point operations a second that all threads reach together."""
    threads = CPU.count_blocks(10**6)
    arrays = [np.ones(2**26, np.float32) for _ in range(threads)]
    bandwidth = threads * arrays[0].nbytes / fastest(lambda: CPU.map(np.max, arrays), 5)
    squares = [np.ones((1000, 1000), np.float32) for _ in range(threads)]
    return bandwidth, threads * 2e9 / fastest(lambda: CPU.map(lambda square: square @ square.T.copy(), squares), 5)


def kernel_rows() -> Iterator[list[str]]:
    bandwidth, arithmetic = machine_limits()
    rng = np.random.default_rng(0)
    for n_rows, n_columns, stored, rank in SHAPES:
        values = sparse.random(n_rows, n_columns, stored, "csr", np.float32, rng)
        matrix = as_matrix(values.toarray() if stored == 1 else values, CPU).persist()
        scores, loadings = (rng.random((size, rank), np.float32) for size in values.shape)
        poisson = partial(matrix.sweep, Term.RATIO, scores, loadings, rows=True, columns=True, losses=True)
        row = [f"{n_rows:,} × {n_columns:,}, {stored:.0%}", str(rank)]
        for call, products in [(partial(matrix.dot, loadings), 1), (partial(matrix.tdot, scores), 1), (poisson, 3)]:
            seconds = fastest(call, 8)
            limit = values.nnz * max((4 if stored == 1 else 8) / bandwidth, 2 * products * rank / arithmetic)
            row.append(f"{seconds * 1e3:.1f} ({limit / seconds:.0%})")
        yield row
    yield [f"limits: {bandwidth / 1e9:.0f} GB/s, {arithmetic / 1e9:.0f} GFLOP/s", "", "", "", ""]


def public_calls(data: Path, n_rows: int) -> dict[str, Callable[[], object]]:
    cells, markers = scale.atlas(data, n_rows), read_markers(data / "markers" / "pbmc.json")
    (slide, reference), tl, pl, metrics = scale.bins(data, n_rows), cf.tl, cf.pl, cf.metrics
    known = {"reference": reference, "reference_labels_key": "cell_type"}
    database = data / "marker_files" / ("ScTypeDB_full.xlsx" if n_rows < 10_000 else "Cell_marker_Mouse.xlsx")

    def drawn(plot: Callable[..., plt.Figure], *arguments: object) -> Callable[[], object]:
        return lambda: plot(*arguments, return_fig=True).canvas.draw()

    return {
        "read_markers": lambda: cf.read_markers(database, tissue="all"),
        "factorize": lambda: cf.factorize(slide.X, 8, loss="poisson"),
        "tl.annotate_anmf": lambda: tl.annotate_anmf(cells, markers),
        "tl.gpnmf": lambda: tl.gpnmf(cells),
        "tl.snmf_deconvolve": lambda: tl.snmf_deconvolve(slide, 8),
        "tl.spatial_domains": lambda: tl.spatial_domains(slide),
        "tl.project": lambda: tl.project(cells, cells, key="gpnmf", key_added="projected"),
        "tl.select_rank": lambda: tl.select_rank(cells),
        "tl.name_factors": lambda: tl.name_factors(slide, **known),
        "pp.marker_matrix": lambda: cf.pp.marker_matrix(cells, markers),
        "pp.mutual_knn_graph": lambda: cf.pp.mutual_knn_graph(cells, use_rep="X_gpnmf"),
        "pp.spatial_mixing_matrix": lambda: cf.pp.spatial_mixing_matrix(slide),
        "get.evidence": lambda: cf.get.evidence(cells),
        "get.top_genes": lambda: cf.get.top_genes(cells, "gpnmf"),
        "metrics.annotation_scores": lambda: metrics.annotation_scores(cells.obs["truth"], cells.obs["anmf"]),
        "metrics.calibration_error": lambda: metrics.calibration_error(
            cells.obs["truth"], cells.obs["anmf"], cells.obs["anmf_confidence"]
        ),
        "metrics.clustering_scores": lambda: metrics.clustering_scores(cells.obs["truth"], cells.obs["anmf"]),
        "metrics.match_clusters": lambda: metrics.match_clusters(cells.obs["truth"], cells.obs["anmf"]),
        "metrics.marker_shares": lambda: metrics.marker_shares(cells),
        "metrics.marker_accuracy": lambda: metrics.marker_accuracy(cells),
        "metrics.proportion_scores": lambda: metrics.proportion_scores(*[slide.obsm["snmf_proportions"]] * 2),
        "metrics.reconstruction_scores": lambda: metrics.reconstruction_scores(cells),
        "metrics.rs_scores": lambda: metrics.rs_scores(cells),
        "pl.factor_marker_heatmap": drawn(pl.factor_marker_heatmap, cells),
        "pl.evidence": drawn(pl.evidence, cells),
        "pl.rs_plot": drawn(pl.rs_plot, cells),
        "pl.spatial_proportions": drawn(pl.spatial_proportions, slide),
        "pl.top_genes": drawn(partial(pl.top_genes, key="snmf"), slide),
        "pl.loss_curve": drawn(partial(pl.loss_curve, key="snmf"), slide),
        "pl.domain_composition": drawn(pl.domain_composition, slide),
        "pl.rank_curve": drawn(pl.rank_curve, cells),
        "pl.confusion": drawn(pl.confusion, cells, "truth"),
        "datasets.simulate_cells": lambda: cf.datasets.simulate_cells(n_rows),
        "datasets.simulate_spots": lambda: cf.datasets.simulate_spots(n_rows),
    }


FIRST_CALL = """
import time, scanpy, cellfactor as cf
adata = cf.datasets.{}()
def call():
    start = time.perf_counter()
    cf.tl.{}
    return time.perf_counter() - start
print(call() - call())
"""


def first_call_rows() -> Iterator[list[str]]:
    """Time what the first call of a process costs beyond a later one, with an empty cache and with a filled one."""
    for tool, simulator, arguments in [
        ("annotate_anmf", "simulate_cells", "adata, adata.uns['marker_genes']"),
        ("gpnmf", "simulate_spots", "adata"),
        ("snmf_deconvolve", "simulate_spots", "adata, 5"),
    ]:
        command = [sys.executable, "-c", FIRST_CALL.format(simulator, f"{tool}({arguments})")]
        with tempfile.TemporaryDirectory() as cache:
            run = partial(subprocess.check_output, command, env=environ | {"NUMBA_CACHE_DIR": cache})
            yield [f"`{tool}`", *(f"{float(run(stderr=subprocess.DEVNULL)):.1f}" for _ in range(2))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--parts", nargs="+", choices=["kernels", "calls", "first"], default=["kernels", "calls", "first"]
    )
    parser.add_argument("--tables", type=Path, default=Path("docs/tables"))
    args = parser.parse_args()
    sc.settings.verbosity = 0
    plt.switch_backend("Agg")
    warnings.simplefilter("ignore")
    if "kernels" in args.parts:
        header = ["matrix, stored", "factors", "`X W`", "`Xᵀ H`", "Poisson pass"]
        with single_threaded_blas():
            rows = list(kernel_rows())
        report.write_table(args.tables / "kernels.md", header, rows)
    if "calls" in args.parts:
        small = {name: fastest(call, 2) for name, call in public_calls(args.data, 5000).items()}
        large = {name: fastest(call, 1) for name, call in public_calls(args.data, 50_000).items()}
        rows = [[f"`{name}`", f"{small[name]:.3f}", f"{large[name]:.3f}"] for name in small]
        report.write_table(args.tables / "calls.md", ["function", "5,000 rows (s)", "50,000 rows (s)"], rows)
    if "first" in args.parts:
        header = ["extra time of a first call (s)", "after installing", "in a later process"]
        report.write_table(args.tables / "first_call.md", header, list(first_call_rows()))


if __name__ == "__main__":
    main()
