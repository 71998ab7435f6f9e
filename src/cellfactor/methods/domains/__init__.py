"""Divides a slide into regions of like tissue."""

from cellfactor.methods import Flavor
from cellfactor.methods.domains._expression import ExpressionModel
from cellfactor.methods.domains._model import DomainModel, Domains, DomainSettings
from cellfactor.methods.domains._niches import NicheModel

__all__ = ["FLAVORS", "Domains"]

FLAVORS: dict[str, Flavor[DomainModel]] = {
    "default": Flavor(ExpressionModel, DomainSettings("default")),
    "niches": Flavor(NicheModel, DomainSettings("niches")),
}
