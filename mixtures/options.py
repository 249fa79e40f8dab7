"""The settings of a training run. The defaults are our recipe; `PAPER` is the paper's."""

import dataclasses
from collections.abc import Callable
from typing import Any

from embedcore import fingerprints
from embedcore.errors import (
    require,
    require_at_least,
    require_choice,
    require_defaults,
    require_optimizer,
    require_positive,
)
from mixtures import digests

ENERGY_NAMES = ("gm_kl", "gm_kl_reverse", "w2gm", "w2g", "w2g_kl")  # See `log_energy`.
ONE_COMPONENT_ENERGIES = ("w2g", "w2g_kl")

# The options that only the splitting of words reads.
OF_SPLIT = (
    *("context_share", "substitutes", "min_uses", "most_uses", "network_uses"),
    *("nearness_power", "beyond_repeat", "between_words", "sense_likeness", "sense_prior"),
    *("vagueness", "use_variance", "half_trusted", "examples"),
)
OF_BREADTH = ("related", "frequency_prior", "prior_strength", "typical_variance", "variance_spread")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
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
    energy: str | Callable[..., Any] = "gm_kl"  # See `log_energy`. Or f(word, context) -> log E.
    # A tree of first values to train. The energy is then f(params, word, context).
    energy_params: Any = None
    separate_contexts: bool = True  # Contexts get a table of their own, of single Gaussians.

    # The loss.
    # "max_margin" gives each pair one negative. Or f(true log E, negatives' log E) -> its loss.
    loss: str | Callable[..., Any] = "softmax"
    margin: float = 1.0  # Of "max_margin".
    negatives: int = 16  # Of any other loss. A run of 32 words shares them.
    noise_exponent: float = 0.5  # Negatives are drawn by count to this power.

    # The pairs.
    max_repeats: int = 3  # Copies of a passage that count, so that footers teach little. 0 is all.
    window: int = 10
    window_shape: str = "linear"  # Weighs pairs by how often "dynamic" would draw them.
    subsample: float = 2e-5
    least_kept: float = 0.25  # `subsample` rises until it keeps this share of the tokens.

    # The optimiser.
    epochs: int = 6
    optimizer: Any = None  # Any of optax's, in place of Adagrad. Its step costs the whole tables.
    batch_words: int = 0  # Words a step, over all devices. 0 suits the back end.
    learning_rate: float = 0.1
    variance_rate: float = 0.05  # Of the learning rate.
    decay: bool = True  # The rate falls linearly to 0.
    initial_accumulator: float = 1.0  # Adagrad's, for a summed loss.
    initial_scale: float = 0.1  # Of the paper's U(±√(3/D)).
    initial_variance: float = 0.05
    min_variance: float = 0.02
    max_variance: float = 5.0

    # After training, the means are adjusted.
    context_share: float = 0.25  # So much of a word's mean as a context is added to its own.
    whitening: float = 0.1  # Centres the means, and divides by their covariance to this power.
    substitutes: float = 0.8  # Weight in a word's mean of the words that have the same neighbours.
    word_forms: float = 2.0  # How strongly forms of a word, such as plurals, pool their evidence.

    # With `split`, each use becomes a vector: see `mixtures.uses`.
    min_uses: int = 50  # A rarer word keeps one sense.
    most_uses: int = 384  # Of a word, drawn at random. More told senses apart no better.
    network_uses: int = 1_300_000  # How many uses train the network.
    nearness_power: float = 0.5  # A token counts by its distance to the power of minus this.
    beyond_repeat: float = 0.25  # Scales a token that is nearer to another use of the same word.
    between_words: float = 0.15  # In a corpus of few topics, whitening would erase the senses.

    # Then a Gaussian mixture is fitted to each word's uses: see `mixtures.sense_mixture`.
    sense_likeness: float = 0.5  # Senses more alike, by cosine, are one: raise it for more.
    sense_prior: float = 0.06  # Keeps a name, as in "Citizen Kane", from being a sense.
    vagueness: float = 0.16  # A word whose average use is about this short stays whole.
    use_variance: float = 0.035  # Wider than EM finds, as a use's dimensions are not independent.
    half_trusted: float = 12.0  # A context of so few known words is half as telling.
    examples: int = 3  # Stretches of the corpus that are kept for each sense.

    # With `breadth`, the variances learn which senses are broad: see `training.variances`.
    breadth: bool = True
    related: float = 0.3  # The least cosine of a pair that a phrase names, if it is to be believed.
    frequency_prior: float = 0.2  # Breadth per unit of log count, before any phrase is seen.
    prior_strength: float = 4.0  # In phrases, of which most are noise.
    typical_variance: float = 1.0  # Summed over the dimensions, beside means of length 1.
    variance_spread: float = 0.05  # Log variance per unit of breadth. More spoils KL as likeness.

    @classmethod
    def paper(cls, **changes: Any) -> "Options":
        """`PAPER`, GM_KL's settings, with any `changes`."""
        return dataclasses.replace(PAPER, **changes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Options) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[Any, ...]:
        """`jit` compiles the energy's parameters in, so their values must tell options apart."""
        values = vars(self) | {"energy_params": fingerprints.fingerprint(self.energy_params)}
        return tuple(values.values())

    @property
    def trained_components(self) -> int:
        return 1 if self.split else self.components

    @property
    def equations(self) -> tuple[str, ...]:
        """The names of the functions that these options train on."""
        names: tuple[str, ...] = digests.OF_STEP
        if self.split:
            names += digests.OF_SPLITTING
        if self.breadth:
            names += digests.OF_BREADTH
        return names

    def __post_init__(self) -> None:
        numbers = {name: own for name, own in vars(self).items() if isinstance(own, int | float)}

        def named(*names: str) -> dict[str, float]:
            return {name: getattr(self, name) for name in names}

        require_choice("covariance", self.covariance, ("spherical", "diagonal"))
        if not callable(self.energy):
            require_choice("energy", self.energy, ENERGY_NAMES)
            require(self.energy_params is None, "energy_params needs an energy of your own.")
        if not callable(self.loss):
            require_choice("loss", self.loss, ("softmax", "max_margin"))
        require_choice("window_shape", self.window_shape, ("linear", "dynamic"))
        require_at_least(
            0, **{name: own for name, own in numbers.items() if name != "sense_likeness"}
        )
        for name, value in numbers.items():
            if type(getattr(Options, name)) is int:
                require(value == int(value), f"{name} must be a whole number, not {value}.")
        require_at_least(1, **named("components", "dim", "negatives", "window", "epochs"))
        require_at_least(15, **named("min_uses", "most_uses"))
        require(self.examples <= self.most_uses, f"examples is at most most_uses={self.most_uses}.")
        require(
            -1 <= self.sense_likeness <= 1,
            f"sense_likeness is a cosine, not {self.sense_likeness}.",
        )
        require_positive(**named("learning_rate", "initial_accumulator", "initial_scale"))
        require_positive(**named("min_variance", "max_variance", "use_variance"))
        require_positive(**named("typical_variance", "variance_spread", "prior_strength"))
        require(self.least_kept < 1, f"least_kept is a share below 1, not {self.least_kept}.")
        require(self.whitening <= 0.5, f"whitening is complete at 0.5, not {self.whitening}.")
        require(
            self.energy not in ONE_COMPONENT_ENERGIES or self.trained_components == 1,
            f"The energy {self.energy} needs components=1, not {self.components}.",
        )
        require(
            self.min_variance <= self.initial_variance <= self.max_variance,
            "The variances must be in order: min_variance ≤ initial_variance ≤ max_variance.",
        )
        self._refuse_unused()

    def _refuse_unused(self) -> None:
        require_defaults(self, () if self.split else OF_SPLIT, "with split=False")
        require_defaults(self, () if self.breadth else OF_BREADTH, "with breadth=False")
        unused = "negatives" if self.loss == "max_margin" else "margin"
        require_defaults(self, [unused], "with this loss")
        if not self.separate_contexts:
            require_defaults(self, ["context_share"], "with separate_contexts=False")
        if self.optimizer is not None:
            require_optimizer(self.optimizer)
            for name in ("learning_rate", "initial_accumulator", "variance_rate", "decay"):
                usual = getattr(Options, name), _PAPER[name]
                require(getattr(self, name) in usual, f"{name} is Adagrad's, not your optimizer's.")


# What the paper leaves open is as in word2gm's run on text8.
_PAPER: dict[str, Any] = {
    "components": 2,
    "split": False,
    "dim": 50,
    "covariance": "diagonal",
    "separate_contexts": False,
    "loss": "max_margin",
    "noise_exponent": 0.75,
    "max_repeats": 0,
    "window_shape": "dynamic",
    "subsample": 1e-5,
    "least_kept": 0.0,
    "epochs": 10,
    "learning_rate": 0.05,
    "variance_rate": 1.0,
    "decay": False,
    "initial_accumulator": 0.1 * 128**2,  # 0.1, for the mean loss of a batch of 128.
    "initial_scale": 1.0,
    "whitening": 0.0,
    "word_forms": 0.0,
    "breadth": False,
}
PAPER = Options(**_PAPER)
