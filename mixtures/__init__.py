"""Words as mixtures of Gaussians, one component per sense: GM_KL, w2gm and w2g."""

from embedcore.corpus import Corpus
from embedcore.errors import InputError
from embedcore.io import Pairs, documents, load_word_vectors, read_corpus, read_pairs
from embedcore.text import Tokenizer
from mixtures.bounds import Mixture, kl_approx, kl_bounds, log_expected_likelihood
from mixtures.density import log_prob, sample
from mixtures.energies import log_energy, max_margin_loss, softmax_loss
from mixtures.gaussians import Gaussian, gaussian_entropy, gaussian_kl, gaussian_product
from mixtures.model import Model, load
from mixtures.options import PAPER, Options
from mixtures.training.fitting import batches, finish, fit
from mixtures.training.loop import train
from mixtures.training.sampling import Batch
from mixtures.training.steps import Info, State, batch_loss, init, step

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


def __getattr__(name: str) -> object:
    # flax is slow to import, and only the layer needs it.
    if name == "MixtureEmbed":
        from mixtures.layer import MixtureEmbed

        return MixtureEmbed
    raise AttributeError(f"module 'mixtures' has no attribute {name!r}")
