"""The functions that are the facets' equations. docs/extending.md lists them with their formulas.

`embedcore.equations.edits` follows each into all that it calls.
"""

# ALS, and the paper's fold-in of a new entity, stand in for minimising this.
OF_EXPERTS = ("facets.experts.expert_loss",)
OF_GLOVE = ("facets.experts.glove_loss",)
# The default's fold-in has a NumPy copy of the first, and assumes that the others are linear.
OF_POSITIONS = ("facets.homogeneity.positions",)
OF_CONTEXT = (
    "facets.starting_fit.epoch",
    "facets.homogeneity.with_context",
    "facets.homogeneity.Predictor",
)

_OF_ASSIGNMENT = (
    "facets.experts.e_step",
    "facets.gate.gate_probabilities",
    "facets.gate.gate_loss",
)
OF_PAPER = (*OF_GLOVE, *OF_EXPERTS, *_OF_ASSIGNMENT)
OF_DEFAULT = (
    *OF_CONTEXT,
    *OF_POSITIONS,
    *_OF_ASSIGNMENT,
    "facets.anchors.around_seeds",
    "facets.anchors.from_labels",
    "facets.discovery.discover",
    "facets.homogeneity.centroids",
    "facets.homogeneity.errors",
    "facets.homogeneity.responsibilities",
    "facets.blending.blend",
)
# These are for a loop of one's own, or are only reported.
NEVER_TRAINED = (
    "facets.experts.m_step",
    "facets.experts.mixture_loss",
    "facets.experts.free_energy",
    "facets.homogeneity.objective",
)

ALL = (*OF_PAPER, *OF_DEFAULT, *NEVER_TRAINED)
