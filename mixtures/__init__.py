"""Words as mixtures of Gaussians, one component per sense: GM_KL, w2gm and w2g."""

from typing import TYPE_CHECKING

import lazy_loader

from embedcore import __version__
from embedcore.corpus import Corpus
from embedcore.errors import InputError
from embedcore.io import Pairs, documents, load_word_vectors, read_corpus, read_pairs
from embedcore.text import Tokenizer
from mixtures.options import PAPER, Options

if TYPE_CHECKING:
    from mixtures.bounds import (
        Mixture,
        kl_approx,
        kl_bounds,
        kl_variational,
        log_expected_likelihood,
    )
    from mixtures.density import log_prob, sample
    from mixtures.energies import log_energy, max_margin_loss, softmax_loss
    from mixtures.gaussians import Gaussian, gaussian_entropy, gaussian_kl, gaussian_product
    from mixtures.layer import MixtureEmbed
    from mixtures.model import Model, load
    from mixtures.training.fitting import batches, finish, fit, init
    from mixtures.training.loop import train
    from mixtures.training.sampling import Batch
    from mixtures.training.steps import Info, State, batch_loss, step

# Imported on first use, so that a config can be read without JAX.
__getattr__, _, __all__ = lazy_loader.attach(
    __name__,
    ["baselines", "bert", "evaluation", "plots"],
    {
        "bounds": [
            "Mixture",
            "kl_approx",
            "kl_bounds",
            "kl_variational",
            "log_expected_likelihood",
        ],
        "density": ["log_prob", "sample"],
        "energies": ["log_energy", "max_margin_loss", "softmax_loss"],
        "gaussians": ["Gaussian", "gaussian_entropy", "gaussian_kl", "gaussian_product"],
        "layer": ["MixtureEmbed"],
        "model": ["Model", "load"],
        "training.fitting": ["batches", "finish", "fit", "init"],
        "training.loop": ["train"],
        "training.sampling": ["Batch"],
        "training.steps": ["Info", "State", "batch_loss", "step"],
    },
)
__all__ += ["PAPER", "Corpus", "InputError", "Options", "Pairs", "Tokenizer"]
__all__ += ["documents", "load_word_vectors", "read_corpus", "read_pairs"]


def __dir__() -> list[str]:
    return __all__
