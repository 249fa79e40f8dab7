# The package's exports. Type checkers read this file, and so does lazy_loader at run time.

import embedcore.corpus
import embedcore.errors
import embedcore.io
import embedcore.tokenizer

from . import baselines as baselines
from . import bert as bert
from . import evaluation as evaluation
from . import plots as plots
from .fitting import batches as batches
from .fitting import finish as finish
from .fitting import fit as fit
from .fitting import init as init
from .gaussians import Gaussian as Gaussian
from .gaussians import Mixture as Mixture
from .gaussians import gaussian_entropy as gaussian_entropy
from .gaussians import gaussian_kl as gaussian_kl
from .gaussians import gaussian_product as gaussian_product
from .gaussians import log_prob as log_prob
from .gaussians import sample as sample
from .gm_kl import kl_approx as kl_approx
from .gm_kl import kl_bounds as kl_bounds
from .gm_kl import kl_variational as kl_variational
from .gm_kl import log_energy as log_energy
from .gm_kl import log_expected_likelihood as log_expected_likelihood
from .gm_kl import max_margin_loss as max_margin_loss
from .gm_kl import softmax_loss as softmax_loss
from .layer import MixtureEmbed as MixtureEmbed
from .model import Model as Model
from .model import load as load
from .options import PAPER as PAPER
from .options import Options as Options
from .training.batches import Batch as Batch
from .training.step import Info as Info
from .training.step import State as State
from .training.step import batch_loss as batch_loss
from .training.step import step as step
from .training.step import train as train

# lazy_loader refuses `from embedcore import ...` in a stub. `__init__.py` imports these at once.
Corpus = embedcore.corpus.Corpus
InputError = embedcore.errors.InputError
Pairs = embedcore.io.Pairs
Tokenizer = embedcore.tokenizer.Tokenizer
documents = embedcore.io.documents
load_word_vectors = embedcore.io.load_word_vectors
read_corpus = embedcore.io.read_corpus
read_pairs = embedcore.io.read_pairs

__version__: str
