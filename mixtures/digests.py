"""Names the functions that count as this library's equations, so that an edit to one is noticed.

`embedcore.fingerprints.describe_edits` follows each name into all that the function calls, and
compares their source with the digests in `digests.json`. `make equations` records them again.
"""

# The kernel stands in for this, and so for the Gaussians, the bounds, the energies and the losses.
OF_KERNEL = ("mixtures.training.loss.run_loss",)

# Every run trains on the first group. The options `split` and `breadth` each add another.
OF_STEP = ("mixtures.training.step.step",)
OF_SPLITTING = (
    "mixtures.senses.context_encoder.encode",
    "mixtures.senses.context_encoder.guessing_loss",
    "mixtures.senses.em.fit_senses",
    "mixtures.senses.em.is_function_word",
)
OF_BREADTH = ("mixtures.entailment.order_loss",)

# These only answer queries, or serve in a user's own energy.
_NEVER_TRAINED = ("mixtures.gm_kl.kl_variational", "mixtures.gaussians.log_prob")

ALL = (*OF_STEP, *OF_SPLITTING, *OF_BREADTH, *_NEVER_TRAINED)
