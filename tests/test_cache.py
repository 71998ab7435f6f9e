"""Whatever other processes, edits or a failing disk leave in the cache, a kernel is the right one."""

import shutil
from pathlib import Path

import numba
import pytest
from numba.core import event
from test_factorize import run_python

import cellfactor as cf
from cellfactor.kernels._loops import _loop

# Sums the ratios of the values 0 to 7 to fitted values of one, which gives 28 for each factor. Prints the last.
SWEEP = """
import numpy as np
from cellfactor.kernels import CPU, Term
block = CPU.block(np.arange(8), np.arange(8), [0, 8], 8)
scores, loadings = np.full((1, {0}), 1 / {0}, "f"), np.ones((8, {0}), "f")
print(round(CPU.sweep(block, Term.RATIO, scores, loadings, rows=True, columns=False, losses=False).rows[0, -1]))
"""


def sweep(cache, n_factors=8, **environment):
    return int(run_python(SWEEP.format(n_factors), NUMBA_CACHE_DIR=str(cache), **environment))


def files(cache, pattern="*.nb?"):
    found = {file.relative_to(cache) for file in cache.rglob(pattern)}
    assert found
    return found


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    cache = tmp_path_factory.mktemp("narrow")
    assert sweep(cache) == 28
    return cache


def test_variants_that_compile_at_once_do_not_cross(narrow, tmp_path):
    assert sweep(tmp_path, 16) == 28
    # Both processes found the cache empty. The wide one wrote its index last, and the narrow one its code.
    for file in files(narrow, "*.nbc"):
        shutil.copy(narrow / file, tmp_path / file)
    assert sweep(tmp_path, 16) == 28
    assert not files(narrow, "*.nbi") & files(tmp_path, "*.nbi")


def test_cpus_share_no_file(narrow, tmp_path):
    assert sweep(tmp_path, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="") == 28
    assert not files(narrow) & files(tmp_path)


@pytest.mark.parametrize(
    ("file", "edit", "expected"),
    [("_simd.py", ('"fdiv")', '"fadd")'), 36), ("_device.py", ("TINY = 1e-20", "TINY = 1.0"), 14)],
)
def test_an_edit_to_what_a_kernel_uses_refreshes_it(file, edit, expected, tmp_path):
    package = shutil.copytree(
        Path(cf.__file__).parent, tmp_path / "cellfactor", ignore=shutil.ignore_patterns("__pycache__")
    )
    places = {"PYTHONPATH": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    assert sweep(tmp_path / "cache", **places) == 28
    source = package / "kernels" / file
    source.write_bytes(source.read_bytes().replace(*map(str.encode, edit)))
    assert sweep(tmp_path / "cache", **places) == expected


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Run a small loop as a new process would, with its cache in `tmp_path`, and say whether it was compiled."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def run():
        @_loop(numba.int64)
        def double(number):
            return 2 * number

        with event.install_recorder("numba:compile") as recorder:
            assert double(21) == 42
        return bool(recorder.buffer)

    return run


def test_versions_of_numba_share_no_file(compiles, tmp_path, monkeypatch):
    assert compiles()
    with monkeypatch.context() as other:
        other.setattr(numba, "__version__", "0.0.1")
        assert compiles()
    assert not compiles()


DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: bytes(len(data)),
    "still a pickle": lambda data: data.replace(b"double", b"treble"),
}


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_compiled_again_and_replaced(pattern, damage, compiles, tmp_path):
    assert compiles()
    for file in tmp_path.rglob(pattern):
        file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_file_that_can_be_neither_read_nor_replaced_is_done_without(pattern, compiles, tmp_path):
    assert compiles()
    for file in list(tmp_path.rglob(pattern)):
        file.unlink()
        file.mkdir()  # this blocks it even for root
    assert compiles()


def test_a_full_disk_does_not_stop_a_kernel(compiles, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.replace", fail)
    assert compiles()
