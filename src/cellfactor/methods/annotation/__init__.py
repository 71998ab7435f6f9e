"""Names each cell's type from markers, labels or a reference."""

from cellfactor.methods import Flavor
from cellfactor.methods.annotation._default import AnchoredModel, AnchoredSettings
from cellfactor.methods.annotation._model import Annotation, AnnotationModel
from cellfactor.methods.annotation._paper import PaperModel, PaperSettings

__all__ = ["FLAVORS", "Annotation"]

FLAVORS: dict[str, Flavor[AnnotationModel]] = {
    "default": Flavor(AnchoredModel, AnchoredSettings()),
    "paper": Flavor(PaperModel, PaperSettings()),
}
