"""The functions that are the senses' equations. docs/extending.md lists them with their formulas.

`embedcore.equations.edits` follows each into all that it calls.
"""

# The kernel stands in for this, and so for the Gaussians, the bounds, the energies and the losses.
OF_KERNEL = ("mixtures.training.objective.run_loss",)

OF_STEP = ("mixtures.training.steps.step",)
OF_SPLITTING = (
    "mixtures.uses.encode",
    "mixtures.training.use_network.guessing_loss",
    "mixtures.sense_mixture.fit_senses",
)
OF_BREADTH = ("mixtures.training.variances.order_loss",)
# These only answer queries, or are for an energy of one's own.
NEVER_TRAINED = ("mixtures.bounds.kl_variational", "mixtures.density.log_prob")

ALL = (*OF_STEP, *OF_SPLITTING, *OF_BREADTH, *NEVER_TRAINED)
