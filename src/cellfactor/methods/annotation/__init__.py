"""Names each cell's type from markers, labels or a reference."""

from cellfactor.methods import Flavor
from cellfactor.methods.annotation._default import PopulationModel, PopulationSettings
from cellfactor.methods.annotation._model import Annotation, AnnotationModel
from cellfactor.methods.annotation._paper import PaperModel, PaperSettings
from cellfactor.methods.annotation._reasons import find_reasons

__all__ = ["FLAVORS", "Annotation", "PopulationModel", "find_reasons"]

FLAVORS: dict[str, Flavor[AnnotationModel]] = {
    "default": Flavor(PopulationModel, PopulationSettings()),
    "paper": Flavor(PaperModel, PaperSettings()),
}
