"""Multi-facet entity embeddings: several small vector spaces per entity, by MoE-GloVe.

    data = facets.Data.from_texts(texts, names)
    options = facets.Options(seeds={"colour": ["red", "blue"], "kind": ["shirt", "shoes"]})
    model = facets.fit(jax.random.key(0), data, options)
    model.most_similar("sku-1", facet={"colour": 1, "kind": -1})

`facets.evaluation` scores any embedding, `facets.baselines` has the paper's rivals, and
`facets.plots` draws a model.
"""

from typing import TYPE_CHECKING

import lazy_loader

from embedcore import __version__
from embedcore.errors import InputError
from embedcore.io import Entities, documents, load_word_vectors, read_entities
from embedcore.tokenizer import Tokenizer

if TYPE_CHECKING:
    from facets.adapters import FacetEmbed, FacetTransformer
    from facets.data import Data
    from facets.fitting import (
        State,
        estimate_memory,
        finish,
        fit,
        init,
        objective,
        prepare,
        step,
        train,
    )
    from facets.model import Induction, Likeness, Model, load
    from facets.moe_glove import (
        Cells,
        Expert,
        e_step,
        expert_errors,
        expert_loss,
        free_energy,
        gate_loss,
        gate_probabilities,
        glove_loss,
        init_experts,
        m_step,
        mixture_loss,
    )
    from facets.options import Options, PaperOptions
    from facets.query.similarity import Neighbours
    from facets.training.gate import init_gate

# Imported on first use, so that asking a model needs no JAX, flax or scikit-learn.
__getattr__, _, __all__ = lazy_loader.attach(
    __name__,
    ["baselines", "evaluation", "maps", "plots"],
    {
        "data": ["Data"],
        "moe_glove": [
            "gate_loss",
            "gate_probabilities",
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
        ],
        "fitting": [
            "State",
            "estimate_memory",
            "finish",
            "fit",
            "init",
            "objective",
            "prepare",
            "step",
            "train",
        ],
        "training.gate": ["init_gate"],
        "adapters": ["FacetEmbed", "FacetTransformer"],
        "model": ["Induction", "Likeness", "Model", "load"],
        "options": ["Options", "PaperOptions"],
        "query.similarity": ["Neighbours"],
    },
)
__all__ += [
    "Entities",
    "InputError",
    "Tokenizer",
    "documents",
    "load_word_vectors",
    "read_entities",
]


def __dir__() -> list[str]:
    return __all__
