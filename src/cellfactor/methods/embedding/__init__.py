"""Places cells by their gene programs."""

from cellfactor.methods import Flavor
from cellfactor.methods.embedding._default import GammaPoissonModel
from cellfactor.methods.embedding._model import ConsensusSettings, Embedding, EmbeddingModel, EmbeddingSettings
from cellfactor.methods.embedding._paper import PaperModel

__all__ = ["FLAVORS", "Embedding"]

_GRAPH_WEIGHTS = {"paper": 1.0, "nmf": 0.0, "masked": 0.0, "gnmf": 1.0, "rnmf": 0.0, "rgnmf": 1.0}

FLAVORS: dict[str, Flavor[EmbeddingModel]] = {
    "default": Flavor(
        GammaPoissonModel,
        ConsensusSettings("default", 100, 3e-4, n_top_genes=2500, n_neighbors=None, graph_weight=None),
    ),
    **{
        name: Flavor(
            PaperModel, EmbeddingSettings(name, 100, 1e-5, n_top_genes=2000, n_neighbors=8, graph_weight=weight)
        )
        for name, weight in _GRAPH_WEIGHTS.items()
    },
}
