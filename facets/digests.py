"""The functions that are the facets' equations. docs/extending.md lists them with their formulas.

`embedcore.fingerprints.describe_edits` follows each into all that it calls.
"""

# ALS, and the paper's fold-in of a new entity, stand in for minimising this.
OF_EXPERTS = ("facets.moe_glove.expert_loss",)
OF_GLOVE = ("facets.moe_glove.glove_loss",)
# The default's fold-in has a NumPy copy of the first, and assumes that the others are linear.
OF_POSITIONS = ("facets.anchored.positions",)
OF_CONTEXT = (
    "facets.anchored.epoch",
    "facets.anchored.with_context",
    "facets.anchored.Predictor",
)

_OF_ASSIGNMENT = (
    "facets.moe_glove.e_step",
    "facets.moe_glove.gate_probabilities",
    "facets.moe_glove.gate_loss",
)
OF_PAPER = (*OF_GLOVE, *OF_EXPERTS, *_OF_ASSIGNMENT)
OF_DEFAULT = (
    *OF_CONTEXT,
    *OF_POSITIONS,
    *_OF_ASSIGNMENT,
    "facets.anchored.around_seeds",
    "facets.anchored.from_labels",
    "facets.training.discovery.discover",
    "facets.anchored.centroids",
    "facets.anchored.errors",
    "facets.anchored.responsibilities",
    "facets.training.add_context.blend",
)
# These are for a loop of one's own, or are only reported.
NEVER_TRAINED = (
    "facets.moe_glove.m_step",
    "facets.moe_glove.mixture_loss",
    "facets.moe_glove.free_energy",
    "facets.anchored.objective",
)

ALL = (*OF_PAPER, *OF_DEFAULT, *NEVER_TRAINED)
