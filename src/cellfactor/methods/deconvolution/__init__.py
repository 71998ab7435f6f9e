"""Shares each spot among cell types."""

from cellfactor.methods import Flavor
from cellfactor.methods.deconvolution._default import CountModel, CountSettings
from cellfactor.methods.deconvolution._model import Deconvolution, DeconvolutionModel
from cellfactor.methods.deconvolution._naming import MIN_SCORE, match_scores, matched_names
from cellfactor.methods.deconvolution._paper import PaperModel, PaperSettings

__all__ = ["FLAVORS", "MIN_SCORE", "Deconvolution", "match_scores", "matched_names"]

FLAVORS: dict[str, Flavor[DeconvolutionModel]] = {
    "default": Flavor(CountModel, CountSettings()),
    "paper": Flavor(PaperModel, PaperSettings()),
}
