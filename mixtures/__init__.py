"""Words as mixtures of Gaussians, one component per sense: GM_KL, w2gm and w2g."""

import importlib
from typing import TYPE_CHECKING, Any

from embedcore.corpus import Corpus
from embedcore.errors import InputError
from embedcore.io import Pairs, documents, load_word_vectors, read_corpus, read_pairs
from embedcore.text import Tokenizer
from mixtures.options import PAPER, Options

if TYPE_CHECKING:
    from mixtures.bounds import Mixture, kl_approx, kl_bounds, log_expected_likelihood
    from mixtures.density import log_prob, sample
    from mixtures.energies import log_energy, max_margin_loss, softmax_loss
    from mixtures.gaussians import Gaussian, gaussian_entropy, gaussian_kl, gaussian_product
    from mixtures.layer import MixtureEmbed
    from mixtures.model import Model, load
    from mixtures.training.fitting import batches, finish, fit, init
    from mixtures.training.loop import train
    from mixtures.training.sampling import Batch
    from mixtures.training.steps import Info, State, batch_loss, step

__all__ = [
    "PAPER",
    "Batch",
    "Corpus",
    "Gaussian",
    "Info",
    "InputError",
    "Mixture",
    "MixtureEmbed",
    "Model",
    "Options",
    "Pairs",
    "State",
    "Tokenizer",
    "batch_loss",
    "batches",
    "documents",
    "finish",
    "fit",
    "gaussian_entropy",
    "gaussian_kl",
    "gaussian_product",
    "init",
    "kl_approx",
    "kl_bounds",
    "load",
    "load_word_vectors",
    "log_energy",
    "log_expected_likelihood",
    "log_prob",
    "max_margin_loss",
    "read_corpus",
    "read_pairs",
    "sample",
    "softmax_loss",
    "step",
    "train",
]

# Imported on first use, so that a config can be read without JAX.
_LAZY = {
    "bounds": ("Mixture", "kl_approx", "kl_bounds", "log_expected_likelihood"),
    "density": ("log_prob", "sample"),
    "energies": ("log_energy", "max_margin_loss", "softmax_loss"),
    "gaussians": ("Gaussian", "gaussian_entropy", "gaussian_kl", "gaussian_product"),
    "model": ("Model", "load"),
    "training.fitting": ("batches", "finish", "fit", "init"),
    "training.loop": ("train",),
    "training.sampling": ("Batch",),
    "training.steps": ("Info", "State", "batch_loss", "step"),
    "layer": ("MixtureEmbed",),
}


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            return getattr(importlib.import_module(f"mixtures.{module}"), name)
    raise AttributeError(f"module 'mixtures' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
