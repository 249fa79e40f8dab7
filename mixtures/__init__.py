"""Words as mixtures of Gaussians, one component per sense: GM_KL, w2gm and w2g."""

from typing import TYPE_CHECKING

import lazy_loader

from embedcore import __version__
from embedcore.corpus import Corpus
from embedcore.errors import InputError
from embedcore.io import Pairs, documents, load_word_vectors, read_corpus, read_pairs
from embedcore.tokenizer import Tokenizer
from mixtures.options import PAPER, Options

if TYPE_CHECKING:
    from mixtures.fitting import batches, finish, fit, init
    from mixtures.gaussians import (
        Gaussian,
        Mixture,
        gaussian_entropy,
        gaussian_kl,
        gaussian_product,
        log_prob,
        sample,
    )
    from mixtures.gm_kl import (
        kl_approx,
        kl_bounds,
        kl_variational,
        log_energy,
        log_expected_likelihood,
        max_margin_loss,
        softmax_loss,
    )
    from mixtures.layer import MixtureEmbed
    from mixtures.model import Model, load
    from mixtures.training.batches import Batch
    from mixtures.training.step import Info, State, batch_loss, step, train

# Imported on first use, so that a config can be read without JAX.
__getattr__, _, __all__ = lazy_loader.attach(
    __name__,
    ["baselines", "bert", "evaluation", "plots"],
    {
        "gm_kl": [
            "log_energy",
            "max_margin_loss",
            "softmax_loss",
            "kl_approx",
            "kl_bounds",
            "kl_variational",
            "log_expected_likelihood",
        ],
        "gaussians": [
            "Mixture",
            "log_prob",
            "sample",
            "Gaussian",
            "gaussian_entropy",
            "gaussian_kl",
            "gaussian_product",
        ],
        "layer": ["MixtureEmbed"],
        "model": ["Model", "load"],
        "fitting": ["batches", "finish", "fit", "init"],
        "training.batches": ["Batch"],
        "training.step": ["train", "Info", "State", "batch_loss", "step"],
    },
)
__all__ += ["PAPER", "Corpus", "InputError", "Options", "Pairs", "Tokenizer"]
__all__ += ["documents", "load_word_vectors", "read_corpus", "read_pairs"]


def __dir__() -> list[str]:
    return __all__
