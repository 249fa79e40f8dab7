"""Words as mixtures of Gaussians, one component per sense: GM_KL, w2gm and w2g.

    model = mixtures.fit(jax.random.key(0), texts)
    model.senses("rock"), model.most_similar("rock", sense=0)

The equations are in `gaussians.py` and `gm_kl.py`, training begins in `fitting.py`, and `model.py`
has the queries. `__init__.pyi` lists what the package exports.
"""

import lazy_loader

from embedcore import __version__
from embedcore.corpus import Corpus
from embedcore.errors import InputError
from embedcore.io import Pairs, documents, load_word_vectors, read_corpus, read_pairs
from embedcore.tokenizer import Tokenizer

# The stub's names are imported on first use, so that a config can be read without JAX.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)

# lazy_loader can't import from another package, so embedcore's names are added here.
__all__ += ["Corpus", "InputError", "Pairs", "Tokenizer"]
__all__ += ["documents", "load_word_vectors", "read_corpus", "read_pairs"]


def __dir__() -> list[str]:
    return __all__
