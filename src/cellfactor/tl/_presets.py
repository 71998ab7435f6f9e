"""The one table of the settings that depend on a tool's flavor."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cellfactor._results import Tool

_SCANMF = {
    "n_top_genes": 1000,
    "n_neighbors": None,  # a third of the cells, and at most 1,000
    "sparsity_weight": 50.0,
    "marker_weight": 1e4,
    "label_weight": 1e4,
    "graph_weight": 10.0,
    "search_weights": False,
    "max_iter": 50,
    "tol": 1e-4,
}
_ANCHORED = {
    "n_top_genes": 2000,
    "n_neighbors": 15,
    "marker_weight": 1.0,
    "label_weight": 3.0,
    "reference_weight": 3.0,
    "max_iter": 100,
    "tol": 1e-5,
}
_NMF = {"n_top_genes": 2000, "n_neighbors": 8, "graph_weight": 0.0, "max_iter": 100, "tol": 1e-5}
_GNMF = {**_NMF, "graph_weight": 1.0}
_SNMF = {"tau": 0.5, "n_starts": 10, "max_iter": 2000, "tol": 1e-4}

PRESETS: dict[Tool, dict[str, dict[str, Any]]] = {
    "anmf": {"default": _ANCHORED, "paper": _SCANMF},
    "gpnmf": {
        "default": {"n_top_genes": 2500, "n_neighbors": 15, "graph_weight": 0.25, "max_iter": 100, "tol": 3e-4},
        "paper": _GNMF,
        "nmf": _NMF,
        "masked": _NMF,
        "gnmf": _GNMF,
        "rnmf": _NMF,
        "rgnmf": _GNMF,
    },
    "snmf": {
        "default": {"tau": "auto", "loss": "poisson", "n_top_genes": 2000, "max_iter": 300, "tol": 1e-4},
        "paper": _SNMF,
    },
}


def settings_for(tool: Tool, flavor: str, **given: Any) -> dict[str, Any]:
    """Fill the settings that the user left at `None` from the flavor's preset."""
    if flavor not in PRESETS[tool]:
        raise ValueError(f"flavor={flavor!r} is not known. Use one of {list(PRESETS[tool])}.")
    preset = PRESETS[tool][flavor]
    given = {name: value for name, value in given.items() if value is not None}
    for name, value in given.items():
        if name not in preset:
            flavors = [other for other, settings in PRESETS[tool].items() if name in settings]
            raise ValueError(f"flavor={flavor!r} has no use for {name}. Leave it out, or use a flavor in {flavors}.")
        if name.endswith("_weight") and not (isinstance(value, Real) and 0 <= float(value) < float("inf")):
            raise ValueError(f"{name} must be a finite number, zero or more, not {value!r}.")
    return {**preset, **given}
