"""Arrays and names in, a typed model out. The methods share these few classes, and never import each other."""

from cellfactor.methods._model import History, Model, Result, Tool, by_gene
from cellfactor.methods._sample import Evidence, Reference, Representation, Sample
from cellfactor.methods._settings import Flavor, Settings, choose_flavor

__all__ = [
    "Evidence",
    "Flavor",
    "History",
    "Model",
    "Reference",
    "Representation",
    "Result",
    "Sample",
    "Settings",
    "Tool",
    "by_gene",
    "choose_flavor",
]
