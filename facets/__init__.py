"""Multi-facet entity embeddings: several small vector spaces per entity, by MoE-GloVe.

    data = facets.Data.from_texts(texts, names)
    options = facets.Options(seeds={"colour": ["red", "blue"], "kind": ["shirt", "shoes"]})
    model = facets.fit(jax.random.key(0), data, options)
    model.most_similar("sku-1", facet={"colour": 1, "kind": -1})

`facets.evaluation` scores any embedding, `facets.baselines` has the paper's rivals, and
`facets.plots` draws a model.
"""

import importlib
from typing import TYPE_CHECKING, Any

from embedcore.io import Entities, documents, load_word_vectors, read_entities
from embedcore.text import Tokenizer
from facets.data import Data
from facets.model import Induction, Likeness, Model, load
from facets.options import Options
from facets.similarity import Neighbours

if TYPE_CHECKING:
    from facets.batch import prepare
    from facets.experts import (
        Cells,
        Expert,
        e_step,
        expert_errors,
        expert_loss,
        free_energy,
        glove_loss,
        init_experts,
        m_step,
        mixture_loss,
    )
    from facets.gate import gate_probabilities
    from facets.layers import FacetEmbed
    from facets.training.em import step
    from facets.training.finishing import finish
    from facets.training.fitting import estimate_memory, fit, train
    from facets.training.state import State, init
    from facets.transformer import FacetTransformer

__all__ = [
    "Cells",
    "Data",
    "Entities",
    "Expert",
    "FacetEmbed",
    "FacetTransformer",
    "Induction",
    "Likeness",
    "Model",
    "Neighbours",
    "Options",
    "State",
    "Tokenizer",
    "documents",
    "e_step",
    "estimate_memory",
    "expert_errors",
    "expert_loss",
    "finish",
    "fit",
    "free_energy",
    "gate_probabilities",
    "glove_loss",
    "init",
    "init_experts",
    "load",
    "load_word_vectors",
    "m_step",
    "mixture_loss",
    "prepare",
    "read_entities",
    "step",
    "train",
]

# Imported on first use, so that loading and querying a model needs no JAX, flax or scikit-learn.
_LAZY = {
    "batch": ("prepare",),
    "training.state": ("State", "init"),
    "training.em": ("step",),
    "training.finishing": ("finish",),
    "experts": (
        "Cells",
        "Expert",
        "e_step",
        "expert_errors",
        "expert_loss",
        "free_energy",
        "glove_loss",
        "init_experts",
        "m_step",
        "mixture_loss",
    ),
    "layers": ("FacetEmbed",),
    "gate": ("gate_probabilities",),
    "training.fitting": ("estimate_memory", "fit", "train"),
    "transformer": ("FacetTransformer",),
}


def __getattr__(name: str) -> Any:
    if name in ("baselines", "evaluation", "maps", "plots"):
        return importlib.import_module(f"facets.{name}")
    for module, names in _LAZY.items():
        if name in names:
            return getattr(importlib.import_module(f"facets.{module}"), name)
    raise AttributeError(f"module 'facets' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
