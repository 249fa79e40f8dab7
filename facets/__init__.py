"""Multi-facet entity embeddings: several small vector spaces per entity, by MoE-GloVe.

    data = facets.Data.from_texts(texts, names)
    options = facets.Options(seeds={"colour": ["red", "blue"], "kind": ["shirt", "shoes"]})
    model = facets.fit(jax.random.key(0), data, options)
    model.most_similar("sku-1", facet={"colour": 1, "kind": -1})

`facets.evaluation` scores any embedding, `facets.baselines` has the paper's baselines, and
`facets.plots` draws a model.
"""

import lazy_loader

from embedcore import __version__ as __version__

# __init__.pyi lists the exports. Each is imported on first use, so that asking a trained model
# loads no JAX, flax or scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
