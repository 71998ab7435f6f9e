"""Every public function takes its arguments, and documents them, in the same way."""

import inspect
import re
from pathlib import Path

import pytest

import cellfactor as cf

MODULES = ["pp", "tl", "pl", "get", "metrics", "datasets"]
FUNCTIONS = {
    "factorize": cf.factorize,
    "read_markers": cf.read_markers,
    "read_model": cf.read_model,
    "save_model": cf.save_model,
    **{
        f"{module}.{name}": getattr(getattr(cf, module), name)
        for module in MODULES
        for name in getattr(cf, module).__all__
    },
}
DEFAULTS = {
    **dict.fromkeys(["layer", "use_raw", "mask_var", "gene_symbols", "device", "ax", "show", "orthologues"]),
    **dict.fromkeys(["batch_key", "library_key", "neighbors_key", "reference_labels_key", "reference_layer"]),
    **dict.fromkeys(["copy", "return_fig"], False),
    "values": "auto",
    "flavor": "default",
    "rng": 0,
}
OTHER_SPELLINGS = {"seed", "random_state", "inplace", "n_iter", "save", "k", "alpha", "beta", "gamma", "lam"}
FITS = {"layer", "use_raw", "values", "gene_symbols", "key_added", "copy", "rng", "device", "max_iter", "tol"}


def parameters(name):
    return inspect.signature(FUNCTIONS[name]).parameters


def within(*modules):
    return [name for name in FUNCTIONS if name.partition(".")[0] in modules]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_signature(name):
    arguments = parameters(name)
    positional = [p.name for p in arguments.values() if p.kind is not p.KEYWORD_ONLY]
    assert len(positional) <= (3 if name.startswith("metrics.") else 2)
    assert not set(positional) & set(DEFAULTS)
    assert not set(arguments) & OTHER_SPELLINGS - ({"alpha"} if name.startswith("pl.") else set())
    assert "return" in FUNCTIONS[name].__annotations__
    for p in arguments.values():
        assert p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
        assert p.annotation is not p.empty
        assert p.default == DEFAULTS.get(p.name, p.default), p.name


@pytest.mark.parametrize("name", within("pp", "tl", "pl", "get"))
def test_the_object_comes_first(name):
    assert next(iter(parameters(name))) == "adata"


@pytest.mark.parametrize("name", within("pp", "tl"))
def test_what_writes_can_copy(name):
    assert "copy" in parameters(name)
    assert FUNCTIONS[name].__annotations__["return"] == "AnnData | None"
    if "max_iter" in parameters(name):
        assert set(parameters(name)) >= FITS


@pytest.mark.parametrize("name", within("pl"))
def test_plots_follow_scanpy(name):
    assert "key" in parameters(name)
    assert list(parameters(name))[-3:] == ["ax", "show", "return_fig"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_docstring(name):
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(FUNCTIONS[name]), flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    described = ", ".join(re.findall(r"^\S.*", sections.get("Parameters", ""), flags=re.MULTILINE))
    assert sorted(re.findall(r"\w+", described)) == sorted(parameters(name))
    assert "Returns" in sections
    assert ">>>" in sections["Examples"]


def test_the_api_reference_lists_everything():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^   ([\w.]+)$", page, flags=re.MULTILINE)) == {*FUNCTIONS, *cf.__all__} - set(MODULES)
