"""What is particular to the GPU. The other test files run on every back end through the `device` fixture."""

import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from planted import MARKERS, planted_cells, planted_spots
from scipy import sparse
from strict_device import Held, Strict
from test_factorize import run_python, true_loss

import cellfactor as cf
from benchmarks import kernel_checks
from cellfactor.kernels import Device, _cuda_sources, pick_device

CALLS = {
    "X_anmf": lambda **options: cf.tl.annotate_anmf(
        options.pop("cells"), MARKERS, reference=planted_cells(80, 1), reference_labels_key="truth", **options
    ),
    "X_gpnmf": lambda **options: cf.tl.gpnmf(options.pop("cells"), 4, **options),
    "snmf_proportions": lambda **options: cf.tl.snmf_deconvolve(options.pop("cells"), 4, **options),
    "domain_probabilities": lambda **options: cf.tl.spatial_domains(options.pop("cells"), 4, **options),
}


off_the_cpu = pytest.mark.parametrize("device", ["strict", "cuda"], indirect=True)


def data_for(slot):
    return planted_cells() if slot.startswith("X_") else planted_spots()


def assert_same_scores(found, expected, slot):
    assert isinstance(found.obsm[slot], np.ndarray | pd.DataFrame)
    assert_allclose(found.obsm[slot], expected.obsm[slot], atol=0.02 * np.abs(np.asarray(expected.obsm[slot])).max())


@pytest.mark.parametrize("kernel", _cuda_sources.KERNELS)
def test_every_cuda_kernel_compiles(kernel):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason="needs nvidia-cuda-nvrtc and cuda-bindings")
    _, program = nvrtc.nvrtcCreateProgram(_cuda_sources.source(kernel).encode(), b"kernel.cu", 0, [], [])
    nvrtc.nvrtcAddNameExpression(program, kernel.encode())
    options = [option.encode() for option in (*_cuda_sources.OPTIONS, "--gpu-architecture=sm_75")]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()


def test_cuda_without_cupy_names_the_extras(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delitem(sys.modules, "cellfactor.kernels._cuda", raising=False)
    with pytest.raises(RuntimeError, match="cuda12.*cuda13"):
        cf.factorize(np.ones((3, 3)), 1, device="cuda")


@off_the_cpu
@pytest.mark.parametrize("slot", CALLS)
def test_default_flavors_agree_with_the_cpu(slot, device):
    found, expected = (CALLS[slot](cells=data_for(slot), copy=True, device=name) for name in (device, "cpu"))
    assert_same_scores(found, expected, slot)


@pytest.mark.parametrize("loss", ["frobenius", "poisson"])
def test_the_host_does_not_wait_at_each_iteration(loss, monkeypatch):
    monkeypatch.setattr("cellfactor.kernels._ingest._gpu", Strict)
    waits = []
    for max_iter in (10, 110):
        before = Held.waits
        cf.factorize(planted_cells().X, 4, loss=loss, max_iter=max_iter, tol=0, device="cuda")
        waits.append(Held.waits - before)
    assert waits[1] - waits[0] == 10


@pytest.mark.parametrize("loss", ["frobenius", "poisson"])
@pytest.mark.parametrize("rank", [2, 5, 12, 20, 36, 67, 130, 256])
def test_rows_of_very_different_lengths(loss, rank, device):
    rng = np.random.default_rng(rank)
    X = sparse.csr_matrix(rng.poisson(rng.choice([0, 0.002, 0.05, 3], (300, 1)), (300, 3000)).astype(np.float32))
    fit = cf.factorize(X, rank, loss=loss, init="random", max_iter=3, device=device)
    expected = true_loss(X.toarray(), fit.scores, fit.loadings, loss)
    assert fit.loss_history[-1] == pytest.approx(expected, rel=1e-3)
    assert fit.loss_history[-1] < fit.loss_history[0]


@pytest.mark.parametrize("slot", CALLS)
@pytest.mark.parametrize("dense", [False, True])
def test_a_cupy_matrix_runs_there_unasked(slot, dense, cupy, monkeypatch, tmp_path):
    from cupyx.scipy.sparse import csr_matrix

    adata = data_for(slot)
    host = adata.X
    expected = CALLS[slot](cells=adata, copy=True)
    adata.X = cupy.asarray(host.toarray()) if dense else csr_matrix(host)
    assert_same_scores(CALLS[slot](cells=adata, copy=True, device="cpu"), expected, slot)
    monkeypatch.delattr("cellfactor.kernels._loops.sweep")
    CALLS[slot](cells=adata)
    assert_same_scores(adata, expected, slot)
    adata.X = host
    adata.write_h5ad(tmp_path / "fitted.h5ad")


@off_the_cpu
def test_a_matrix_too_large_for_the_gpu_streams(device, monkeypatch, request):
    rng = np.random.default_rng(0)
    X = sparse.csr_matrix(rng.poisson(rng.gamma(0.3, 1, (4000, 4)) @ rng.gamma(0.5, 1, (4, 2000))).astype(np.float32))
    options = {"loss": "poisson", "init": "random", "tol": 0}
    uploads, upload = [], Device.block
    monkeypatch.setattr(Device, "block", lambda *arguments: uploads.append(None) or upload(*arguments))

    def uploads_for_ten_more_iterations():
        counts = []
        for max_iter in (5, 15):
            uploads.clear()
            fit = cf.factorize(X, 4, max_iter=max_iter, device="cuda", **options)
            counts.append(len(uploads))
        assert_allclose(fit.loss_history, cf.factorize(X, 4, max_iter=15, **options).loss_history, rtol=1e-4)
        return counts[1] - counts[0]

    assert uploads_for_ten_more_iterations() == 0
    if request.node.callspec.params["device"] == "strict":
        monkeypatch.setattr(Strict, "has_room", lambda _: False)
    else:
        pool = request.getfixturevalue("cupy").get_default_memory_pool()
        pool.free_all_blocks()
        pool.set_limit(pool.total_bytes() + (X.data.nbytes + X.indices.nbytes) // 2)
        request.addfinalizer(lambda: pool.set_limit(0))
    assert uploads_for_ten_more_iterations() >= 10


@off_the_cpu
def test_every_kernel_agrees_with_the_cpu(device, monkeypatch):
    if isinstance(place := pick_device(device), Strict):  # whose kernels are the CPU's: this tries the check itself
        monkeypatch.setattr(kernel_checks, "RANKS", (3,))
    gaps = {name: gap for name, gap, _ in kernel_checks.gaps(place, kernel_checks.uneven_counts(100, 1500))}
    assert np.max(list(gaps.values())) < kernel_checks.TOLERANCE, gaps


def test_the_check_reaches_every_variant_of_the_sweep():
    reached = {_cuda_sources.sweep_variant(rank)[0] for rank in kernel_checks.RANKS}
    assert reached == {name for name in _cuda_sources.KERNELS if name.startswith("sweep")}


def test_a_view_of_a_gpu_array_is_on_the_gpu(monkeypatch):
    monkeypatch.setattr("cellfactor.kernels._ingest._gpu", Strict)
    view = type("View", (type("ndarray", (), {"__module__": "cupy"}),), {"__module__": "anndata._core.views"})
    assert pick_device(None, view()).name == "cuda"


@pytest.mark.parametrize("dense", [False, True])
def test_a_view_of_a_cupy_matrix(dense, cupy):
    from cupyx.scipy.sparse import csr_matrix

    cells = planted_cells()
    expected = cf.tl.gpnmf(cells[:200].copy(), 4, copy=True)
    cells.X = cupy.asarray(cells.X.toarray()) if dense else csr_matrix(cells.X)
    assert_same_scores(cf.tl.gpnmf(cells[:200], 4, n_neighbors=np.int64(8), copy=True), expected, "X_gpnmf")


FOR_ARM = """
import llvmlite.binding as llvm, numba, numpy as np
from cellfactor.kernels import CPU, Term, _loops, nearest

loops = []
def compile_afresh(function, signature, **options):
    loops.append(numba.njit(signature, _nrt=False, **options)(function))  # reference counts come out as x86 code
    return loops[-1]

_loops.compile_cached, ones = compile_afresh, np.ones((9, 9), "f")
block = CPU.block(np.arange(9), np.arange(9), [0, 9], 9)
for term in (Term.RATIO, Term.FITTED):
    CPU.sweep(block, term, ones[:1], ones, rows=True, columns=True, losses=True)
CPU.descend(ones, ones, ones, ones[0], 1), CPU.damp(ones, ones.copy(), ones[0]), nearest(CPU, ones, ones, 2)
llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple("arm64-apple-darwin").create_target_machine(cpu="apple-m1")
for loop in loops:
    module = llvm.parse_assembly(loop.inspect_llvm(loop.signatures[0]))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    print(loop.__name__, ".4s" in machine.emit_assembly(module))
"""


def test_the_vector_kernels_compile_for_apple_silicon():
    lines = run_python(FOR_ARM, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="").splitlines()
    assert set(lines) == {f"{name} True" for name in ("run", "descend", "damp", "scan")}
