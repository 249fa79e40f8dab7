# The names that `facets` exports. Type checkers read this file, and so does __init__.py.
# A stub exports a name only if it is imported in the form "name as name".

from . import baselines as baselines
from . import evaluation as evaluation
from . import maps as maps
from . import plots as plots
from .adapters import FacetEmbed as FacetEmbed
from .adapters import FacetTransformer as FacetTransformer
from .data import Data as Data
from .data import Entities as Entities
from .data import InputError as InputError
from .data import Tokenizer as Tokenizer
from .data import documents as documents
from .data import load_word_vectors as load_word_vectors
from .data import read_entities as read_entities
from .fitting import State as State
from .fitting import estimate_memory as estimate_memory
from .fitting import finish as finish
from .fitting import fit as fit
from .fitting import init as init
from .fitting import objective as objective
from .fitting import prepare as prepare
from .fitting import step as step
from .fitting import train as train
from .model import Model as Model
from .model import load as load
from .moe_glove import Cells as Cells
from .moe_glove import Expert as Expert
from .moe_glove import e_step as e_step
from .moe_glove import expert_errors as expert_errors
from .moe_glove import expert_loss as expert_loss
from .moe_glove import free_energy as free_energy
from .moe_glove import gate_loss as gate_loss
from .moe_glove import gate_probabilities as gate_probabilities
from .moe_glove import glove_loss as glove_loss
from .moe_glove import init_experts as init_experts
from .moe_glove import init_gate as init_gate
from .moe_glove import m_step as m_step
from .moe_glove import mixture_loss as mixture_loss
from .options import Options as Options
from .options import PaperOptions as PaperOptions
from .query.explain import Likeness as Likeness
from .query.similarity import Induction as Induction
from .query.similarity import Neighbours as Neighbours

__version__: str
