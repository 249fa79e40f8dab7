"""Words as mixtures of Gaussians, one component per sense: GM_KL, w2gm and w2g."""

from embedcore.corpus import Corpus
from embedcore.errors import InputError
from embedcore.io import Pairs, documents, load_word_vectors, read_corpus, read_pairs
from embedcore.text import Tokenizer
from mixtures.bounds import Mixture, kl_approx, kl_bounds, log_expected_likelihood
from mixtures.energies import log_energy, max_margin_loss, softmax_loss
from mixtures.gaussians import Gaussian, gaussian_entropy, gaussian_kl, gaussian_product
from mixtures.model import Model, load
from mixtures.options import PAPER, Options
from mixtures.training.fitting import batches, finish, fit
from mixtures.training.loop import train
from mixtures.training.sampling import Batch
from mixtures.training.steps import Info, State, init, step

__all__ = [
    "PAPER",
    "Batch",
    "Corpus",
    "Gaussian",
    "Info",
    "InputError",
    "Mixture",
    "Model",
    "Options",
    "Pairs",
    "State",
    "Tokenizer",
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
    "max_margin_loss",
    "read_corpus",
    "read_pairs",
    "softmax_loss",
    "step",
    "train",
]
