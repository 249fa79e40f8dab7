"""The settings of a training run. The defaults are our recipe; `PAPER` is the paper's."""

import dataclasses
from typing import TYPE_CHECKING, Any

from embedcore.errors import require, require_at_least, require_choice, require_positive

if TYPE_CHECKING:
    from mixtures.energies import Energy, Loss

ENERGY_NAMES = ("gm_kl", "gm_kl_reverse", "w2gm", "w2g", "w2g_kl")  # The kernel has these.
ONE_COMPONENT_ENERGIES = ("w2g", "w2g_kl")

_COUNTS = (
    "components",
    "dim",
    "negatives",
    "window",
    "epochs",
    "batch_words",
    "min_uses",
    "examples",
    "max_repeats",
)
MOST_USES = 600  # Of a word, drawn at random to find its senses. The smallest then has a dozen.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Hashable, so that it can be a static argument of `jax.jit`.

    Example:
        >>> Options(dim=50).split, Options.paper().split
        (True, False)
    """

    # The model.
    components: int = 5  # The most senses that a word can have.
    split: bool = True  # Trains one Gaussian a word, and then splits the words that need it.
    dim: int = 100
    covariance: str = "spherical"  # Or "diagonal".
    energy: "str | Energy" = "gm_kl"  # See `log_energy`. Or f(word, context) -> log E.
    separate_contexts: bool = True  # Contexts get a table of their own, of single Gaussians.

    # The loss.
    # "max_margin" gives each pair one negative. Or f(true log E, negatives' log E) -> its loss.
    loss: "str | Loss" = "softmax"
    margin: float = 1.0  # Of "max_margin".
    negatives: int = 16  # Of any other loss. A run of 32 words shares them.
    noise_exponent: float = 0.5  # Negatives are drawn by count to this power.
    sense_sharpness: float = 1.0  # β of `one_sense_loss`, without `split`. 0 trains whole mixtures.

    # The pairs.
    max_repeats: int = 3  # Copies of a passage that count, so that footers teach little. 0 is all.
    window: int = 10
    window_shape: str = "linear"  # Weighs pairs by how often "dynamic" would draw them.
    subsample: float = 2e-5
    least_kept: float = 0.25  # `subsample` rises until it keeps this share of the tokens.

    # The optimiser.
    epochs: int = 6
    batch_words: int = 0  # Words a step, over all devices. 0 suits the back end.
    learning_rate: float = 0.1
    variance_rate: float = 0.05  # Of the learning rate.
    decay: bool = True  # The rate falls linearly to 0.
    initial_accumulator: float = 1.0  # Adagrad's, for a summed loss.
    initial_scale: float = 0.1  # Of the paper's U(±√(3/D)).
    initial_variance: float = 0.05
    min_variance: float = 0.02
    max_variance: float = 5.0

    # After training, in this order.
    context_share: float = 0.25  # Of `split`. So much of a word's mean as a context is added to it.
    whitening: float = 0.1  # Centres the means, and divides by their covariance to this power.
    substitutes: float = 0.8  # Of `split`. How far a word turns to those that fit in its place.
    word_forms: float = 2.0  # How strongly forms of a word, such as plurals, pool their evidence.
    min_uses: int = 50  # Of `split`. A rarer word keeps one sense.
    sense_likeness: float = 0.37  # Of `split`. Uses more alike are one sense: raise it for more.
    examples: int = 3  # Of `split`. Stretches of the corpus that the model keeps for each sense.
    breadth: bool = True  # Refits the variances to how general each sense is.

    @classmethod
    def paper(cls, **changes: Any) -> "Options":
        """`PAPER`, GM_KL's settings, with any `changes`."""
        return dataclasses.replace(PAPER, **changes)

    @property
    def trained_components(self) -> int:
        return 1 if self.split else self.components

    def __post_init__(self) -> None:
        def named(*names: str) -> dict[str, float]:
            return {name: getattr(self, name) for name in names}

        require_choice("covariance", self.covariance, ("spherical", "diagonal"))
        if not callable(self.energy) and self.energy not in ENERGY_NAMES:
            from mixtures.energies import ENERGIES  # It loads JAX, and a user may have added one.

            require_choice("energy", self.energy, ENERGIES)
        if not callable(self.loss):
            require_choice("loss", self.loss, ("softmax", "max_margin"))
        require_choice("window_shape", self.window_shape, ("linear", "dynamic"))
        for name, value in named(*_COUNTS).items():
            require(value == int(value), f"{name} must be a whole number, not {value}.")
        require_at_least(1, **named("components", "dim", "negatives", "window", "epochs"))
        require_at_least(0, **named("margin", "noise_exponent", "sense_sharpness", "subsample"))
        require_at_least(0, **named("batch_words", "variance_rate", "max_repeats"))
        require(
            self.examples <= MOST_USES, f"examples is at most {MOST_USES}, not {self.examples}."
        )
        require_at_least(
            0, **named("context_share", "whitening", "substitutes", "word_forms", "examples")
        )
        require_at_least(15, min_uses=self.min_uses)
        require(
            -1 <= self.sense_likeness <= 1,
            f"sense_likeness is a cosine, not {self.sense_likeness}.",
        )
        require_positive(**named("learning_rate", "initial_accumulator", "initial_scale"))
        require_positive(**named("min_variance", "max_variance"))
        require(0 <= self.least_kept < 1, f"least_kept is a share below 1, not {self.least_kept}.")
        require(self.whitening <= 0.5, f"whitening is complete at 0.5, not {self.whitening}.")
        require(
            self.energy not in ONE_COMPONENT_ENERGIES or self.trained_components == 1,
            f"The energy {self.energy} needs components=1, not {self.components}.",
        )
        require(
            self.min_variance <= self.initial_variance <= self.max_variance,
            "The variances must be in order: min_variance ≤ initial_variance ≤ max_variance.",
        )


# What the paper leaves open is as in word2gm's run on text8.
PAPER = Options(
    components=2,
    split=False,
    dim=50,
    covariance="diagonal",
    separate_contexts=False,
    loss="max_margin",
    noise_exponent=0.75,
    sense_sharpness=0.0,
    max_repeats=0,
    window_shape="dynamic",
    subsample=1e-5,
    least_kept=0.0,
    epochs=10,
    learning_rate=0.05,
    variance_rate=1.0,
    decay=False,
    initial_accumulator=0.1 * 128**2,  # 0.1, for the mean loss of a batch of 128.
    initial_scale=1.0,
    whitening=0.0,
    word_forms=0.0,
    breadth=False,
)
