import ast
from pathlib import Path

import pytest

import cellfactor as cf

ROOT = Path(cf.__file__).parent
METHODS = ["methods.annotation", "methods.deconvolution", "methods.domains", "methods.embedding", "methods.rank"]
# From the bottom up: a layer may import only what stands on its own level or below.
LAYERS = [
    ["kernels"],
    ["solvers"],
    ["geometry", "pandas", "cellfactor._names"],
    ["methods"],
    ["markers", "results", "anndata", "scanpy", "cellfactor._messages", "cellfactor._lazy"],
    ["input"],
    ["pp", "tl", "pl", "get", "metrics", "datasets"],
]


def imports(package):
    folder = ROOT / package.replace(".", "/")
    found = set()
    for file in folder.rglob("*.py") if folder.is_dir() else [folder.with_suffix(".py")]:
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                found |= {f"{getattr(node, 'module', '')}.{alias.name}.".lstrip(".") for alias in node.names}
    assert "numpy." in found
    return found


def full_name(name):
    return f"cellfactor.{name}." if (ROOT / name.partition(".")[0]).is_dir() else f"{name}."


@pytest.mark.parametrize("layer", ["kernels", "solvers", "geometry", "methods", "markers", "results", "input"])
def test_imports_point_down(layer):
    height = next(at for at, names in enumerate(LAYERS) if layer in names)
    above = tuple(full_name(name) for names in LAYERS[height + 1 :] for name in names)
    assert not [name for name in imports(layer) if name.startswith(above)]


@pytest.mark.parametrize("method", METHODS)
def test_no_method_imports_another(method):
    others = tuple(full_name(other) for other in METHODS if other != method)
    assert not [name for name in imports(method) if name.startswith(others)]


def test_tools_leave_the_computing_to_the_methods():
    computing = [name for name in imports("tl") if name.startswith(("cellfactor.geometry", "cellfactor.solvers"))]
    assert set(computing) <= {"cellfactor.solvers.Stop."}
