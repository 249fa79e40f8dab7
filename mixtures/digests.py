"""The functions that are the senses' equations. docs/extending.md lists them with their formulas.

`embedcore.fingerprints.describe_edits` follows each into all that it calls.
"""

# The kernel stands in for this, and so for the Gaussians, the bounds, the energies and the losses.
OF_KERNEL = ("mixtures.training.loss.run_loss",)

OF_STEP = ("mixtures.training.step.step",)
OF_SPLITTING = (
    "mixtures.senses.context_encoder.encode",
    "mixtures.senses.context_encoder.guessing_loss",
    "mixtures.senses.em.fit_senses",
)
OF_BREADTH = ("mixtures.entailment.order_loss",)
# These only answer queries, or are for an energy of one's own.
NEVER_TRAINED = ("mixtures.gm_kl.kl_variational", "mixtures.gaussians.log_prob")

ALL = (*OF_STEP, *OF_SPLITTING, *OF_BREADTH, *NEVER_TRAINED)
