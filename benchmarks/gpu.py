"""Check every GPU kernel against the CPU's, and time them: `PYTHONPATH=src python -m benchmarks.gpu [TABLE.md]`.

It needs only NumPy, SciPy, numba, scikit-learn and CuPy. With scanpy, it times whole tools too.
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cupy as cp
import numpy as np
from cupyx.scipy import sparse as gpu_sparse
from scipy import sparse

import cellfactor as cf
from benchmarks import kernel_checks
from cellfactor.kernels import pick_device

Row = tuple[str, str]


def seconds(call: Callable[[], object], repeats: int = 3) -> float:
    """Return the median time of a call, after one to warm up."""
    times = []
    for _ in range(repeats + 1):
        cp.cuda.Device().synchronize()
        start = time.perf_counter()
        call()
        cp.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))


def simulate(shares: np.ndarray, n_genes: int, stored: float) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Draw counts on the host from mixed signatures, with uneven depths and genes, and a set share stored."""
    rng = np.random.default_rng(0)
    signatures = rng.lognormal(0, 1.5, n_genes) * rng.lognormal(0, 0.7, (shares.shape[1], n_genes))
    rates = cp.asarray(shares * rng.lognormal(0, 0.5, (len(shares), 1)), "f") @ cp.asarray(signatures, "f")
    scale = 1.0
    for _ in range(30):
        scale *= stored / float(1 - cp.exp(-scale * rates[::10]).mean())
    return gpu_sparse.csr_matrix(cp.random.default_rng(0).poisson(scale * rates).astype("f")).get(), signatures


def dense_iterations(counts: cp.ndarray, scores: cp.ndarray, loadings: cp.ndarray, n_iter: int) -> None:
    for _ in range(n_iter):
        loadings = loadings * ((counts / (scores @ loadings.T)).T @ scores) / scores.sum(axis=0)
        scores = scores * ((counts / (scores @ loadings.T)) @ loadings) / loadings.sum(axis=0)


def solver_rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.full(20, 0.2), 40_000)
    start = rng.random((40_000, 20), np.float32), rng.random((5000, 20), np.float32)
    counts, _ = simulate(shares, 5000, 0.165)
    name = f"20 least-squares iterations, 20 factors, 40,000 × 5,000, {counts.nnz / 1e6:.0f} million stored"
    for device in ("cuda", "cpu"):
        fit = partial(cf.factorize, counts, 20, max_iter=20, tol=0, device=device)
        yield f"{name}, start included: {device}", f"{seconds(fit):.3f} s"
    for loss in ("frobenius", "poisson"):
        gpu, cpu = (cf.factorize(counts, 20, loss=loss, init=start, max_iter=20, device=d) for d in ("cuda", "cpu"))
        gap = abs(gpu.loss_history[-1] / cpu.loss_history[-1] - 1)
        same = np.mean(gpu.scores.argmax(axis=1) == cpu.scores.argmax(axis=1))
        yield (
            f"{loss}, 20 iterations from one start: loss against the CPU's; same largest factor",
            f"{gap:.0e}; {same:.2%}",
        )

    counts, _ = simulate(shares, 5000, 0.1)
    fit = partial(cf.factorize, gpu_sparse.csr_matrix(counts), 20, loss="poisson", init=start, tol=0)
    ours = (seconds(partial(fit, max_iter=210)) - seconds(partial(fit, max_iter=10))) / 200
    theirs = seconds(partial(dense_iterations, cp.asarray(counts.toarray()), *map(cp.asarray, start), 50)) / 50
    yield "one Poisson iteration with its loss, 10% stored", f"{ours * 1e3:.2f} ms"
    yield "the multiplicative updates in dense CuPy, no loss", f"{theirs * 1e3:.2f} ms ({theirs / ours:.1f}x)"
    large = cp.ones(2**28, "f")
    bandwidth = 2 * large.nbytes / seconds(large.copy, 10)
    share = 2 * 8 * counts.nnz / ours / bandwidth
    yield f"reading the matrix twice an iteration, as a share of a copy's {bandwidth / 1e12:.1f} TB/s", f"{share:.0%}"


def tool_rows() -> Iterator[Row]:
    from anndata import AnnData

    def compare(name: str, call: Callable[..., object], labels: Callable[[], np.ndarray]) -> Row:
        gpu, gpu_labels = seconds(partial(call, device="cuda"), 1), labels()
        cpu, cpu_labels = seconds(partial(call, device="cpu"), 1), labels()
        return name, f"{gpu:.2f} s (CPU {cpu:.2f} s); {np.mean(gpu_labels == cpu_labels):.2%} same labels"

    rng = np.random.default_rng(0)
    positions = np.column_stack(np.divmod(np.arange(64**2), 64))
    odds = np.exp(-((positions[:, None] - rng.uniform(0, 64, (7, 2))) ** 2).sum(axis=2) / 300)
    slide = AnnData(simulate(odds / odds.sum(axis=1, keepdims=True), 18_000, 0.15)[0], obsm={"spatial": positions})
    for flavor in ("paper", "default"):
        call = partial(cf.tl.snmf_deconvolve, slide, 7, flavor=flavor)
        name = f'`snmf_deconvolve(flavor="{flavor}")`, 4,096 × 18,000, 15% stored, 7 factors'
        yield compare(name, call, lambda: slide.obs["snmf"].to_numpy(str))

    call = partial(cf.tl.spatial_domains, slide, 7)
    yield compare("`spatial_domains`, the same slide", call, lambda: slide.obs["domain"].to_numpy(str))

    counts, signatures = simulate(np.eye(12)[rng.integers(12, size=50_000)], 10_000, 0.1)
    cells = AnnData(counts)
    specific = np.argsort(-np.log1p(signatures / signatures.mean()) * signatures / signatures.sum(axis=0), axis=1)
    markers = {f"type {at}": list(cells.var_names[genes[:10]]) for at, genes in enumerate(specific)}
    call = partial(cf.tl.annotate_anmf, cells, markers)
    yield compare("`annotate_anmf`, 50,000 × 10,000, 10% stored", call, lambda: cells.obs["anmf"].to_numpy(str))
    yield compare("`gpnmf`, the same cells", partial(cf.tl.gpnmf, cells), lambda: cells.obsm["X_gpnmf"].argmax(axis=1))


def check_kernels() -> None:
    """Print each kernel's gap and time, and stop if any is wrong."""
    wrong = []
    for name, gap, call in kernel_checks.gaps(pick_device("cuda"), kernel_checks.uneven_counts(2000, 3000)):
        print(f"{name:<32} gap {gap:.0e} {seconds(call) * 1e3:8.2f} ms", flush=True)
        if not gap < kernel_checks.TOLERANCE:
            wrong.append(name)
    if wrong:
        sys.exit(f"These kernels differ from the CPU's: {wrong}")


def main() -> None:
    check_kernels()
    card = cp.cuda.runtime.getDeviceProperties(0)["name"].decode()
    lines = [f"| on an {card}, CuPy {cp.__version__} | result |", "| --- | --- |"]
    for rows in [solver_rows, tool_rows] if find_spec("scanpy") else [solver_rows]:
        for name, result in rows():
            lines.append(f"| {name} | {result} |")
            print(lines[-1], flush=True)
    if len(sys.argv) > 1:
        Path(sys.argv[1]).write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
