import ast
from pathlib import Path

import pytest

import cellfactor as cf

PUBLIC = {"pp", "tl", "pl", "get", "metrics", "datasets"}
TABLES = {"anndata", "scanpy", "pandas", "_results", "_messages"}
FORBIDDEN = {"kernels": {"solvers", "input"} | PUBLIC | TABLES, "solvers": {"input"} | PUBLIC | TABLES, "input": PUBLIC}


@pytest.mark.parametrize("layer", FORBIDDEN)
def test_imports_point_down(layer):
    imported = set()
    for file in (Path(cf.__file__).parent / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', 'cellfactor')}.{alias.name}" for alias in node.names]
                imported |= {name.removeprefix("cellfactor.").partition(".")[0] for name in names}
    assert "numpy" in imported
    assert not imported & FORBIDDEN[layer]
