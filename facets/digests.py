"""Lists the functions that are the facets' equations, so that a run can tell if one is edited.

`embedcore.fingerprints.describe_edits` compares each function, and all that it calls, with the
digest in `digests.json`. docs/extending.md lists the same functions for users.
"""

# ALS, the minibatches' kernel and the paper's fold-in of a new entity all assume these losses.
OF_EXPERTS = ("facets.moe_glove.expert_loss",)
OF_GLOVE = ("facets.moe_glove.glove_loss",)

# The default method's fold-in copies `positions` in NumPy, and assumes that the others are linear.
OF_POSITIONS = ("facets.anchored.positions",)
OF_CONTEXT = (
    "facets.anchored.initial_fit_epoch",
    "facets.anchored.entity_sums",
    "facets.anchored.Predictor",
)

# Both methods assign words to facets by these.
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
    "facets.anchored.anchors_from_seeds",
    "facets.anchored.anchors_from_labels",
    "facets.training.discovery.discover",
    "facets.anchored.expert_words",
    "facets.anchored.m_step",
    "facets.anchored.expert_errors",
    "facets.anchored.e_step",
    "facets.anchored.gate_targets",
    "facets.training.add_context.blend",
)
# No preset trains on these. They are for a user's own loop, or are only reported.
_NEVER_TRAINED = (
    "facets.moe_glove.m_step",
    "facets.moe_glove.mixture_loss",
    "facets.moe_glove.free_energy",
    "facets.anchored.objective",
)

ALL = (*OF_PAPER, *OF_DEFAULT, *_NEVER_TRAINED)
