"""Fast, interpretable matrix factorization for single-cell and spatial data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cellfactor import datasets, get, metrics, pl, pp, tl
    from cellfactor._factorize import Factorization, factorize
    from cellfactor._read_markers import read_markers
    from cellfactor._read_model import SavedModel, read_model
    from cellfactor._save_model import save_model

__all__ = [
    "Factorization",
    "SavedModel",
    "datasets",
    "factorize",
    "get",
    "metrics",
    "pl",
    "pp",
    "read_markers",
    "read_model",
    "save_model",
    "tl",
]
_CLASSES = {"Factorization": "factorize", "SavedModel": "read_model"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `factorize` runs on a machine with only NumPy, SciPy, numba and scikit-learn."""
    if name not in __all__:
        raise AttributeError(f"module 'cellfactor' has no attribute {name!r}")
    if name in {"datasets", "get", "metrics", "pl", "pp", "tl"}:
        return import_module(f"cellfactor.{name}")
    return getattr(import_module(f"cellfactor._{_CLASSES.get(name, name)}"), name)


def __dir__() -> list[str]:
    return __all__
