"""Multi-facet entity embeddings: several small vector spaces per entity, by MoE-GloVe.

    data = facets.Data.from_texts(texts, names)
    model = facets.fit(jax.random.key(0), data, facets.Options(experts=4))
    model.most_similar("Paris", facet=2)

`facets.evaluation` scores any embedding, and `facets.baselines` has the paper's rivals.
"""

import importlib
from typing import TYPE_CHECKING, Any

from embedcore.io import Entities, documents, load_word_vectors, read_entities
from embedcore.text import Tokenizer
from facets.data import Data
from facets.model import Induction, Model, load
from facets.options import Options

if TYPE_CHECKING:
    from facets.experts import Cells, Expert, e_step, expert_errors, expert_loss, glove_loss
    from facets.gate import gate_probabilities
    from facets.solvers.batch import prepare
    from facets.training.em import State, init, step
    from facets.training.fitting import estimate_memory, finish, fit, train
    from facets.transformer import FacetTransformer

__all__ = [
    "Cells",
    "Data",
    "Entities",
    "Expert",
    "FacetTransformer",
    "Induction",
    "Model",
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
    "gate_probabilities",
    "glove_loss",
    "init",
    "load",
    "load_word_vectors",
    "prepare",
    "read_entities",
    "step",
    "train",
]

# Imported on first use, so that loading and querying a model needs no JAX, flax or scikit-learn.
_LAZY = {
    "solvers.batch": ("prepare",),
    "training.em": ("State", "init", "step"),
    "experts": ("Cells", "Expert", "e_step", "expert_errors", "expert_loss", "glove_loss"),
    "gate": ("gate_probabilities",),
    "training.fitting": ("estimate_memory", "finish", "fit", "train"),
    "transformer": ("FacetTransformer",),
}


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            return getattr(importlib.import_module(f"facets.{module}"), name)
    raise AttributeError(f"module 'facets' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
