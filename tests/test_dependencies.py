"""What the package imports is what it declares."""

import ast
import re
import sys
import tomllib
from pathlib import Path

import cellfactor as cf

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
DISTRIBUTIONS = {
    "bs4": "beautifulsoup4",
    "cupy": "cupy-cuda12x",
    "cupyx": "cupy-cuda12x",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}
# The only files that may import what an extra installs.
EXTRAS = {"kernels/_cuda.py": "cuda12", "kernels/_dask.py": "dask"}


def names(requirements):
    return {re.match(r"[\w.-]+", requirement)[0].lower() for requirement in requirements}


def imported(file):
    modules = set()
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            modules.add(node.module)
    packages = {module.partition(".")[0] for module in modules} - {"cellfactor", *sys.stdlib_module_names}
    return {DISTRIBUTIONS.get(package, package.replace("_", "-")) for package in packages}


def test_the_dependencies_are_the_imports():
    root, needed = Path(cf.__file__).parent, set()
    for file in root.rglob("*.py"):
        extra = EXTRAS.get(file.relative_to(root).as_posix())
        needed |= imported(file) - names(PROJECT["optional-dependencies"].get(extra, []))
    assert needed == names(PROJECT["dependencies"])
