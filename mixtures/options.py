"""The settings of a training run. The defaults are our method, and `PAPER` is GM_KL's.

The default method trains one Gaussian for each word, and afterwards *splits* the words that have
several senses. A *use* is one occurrence of a word in the corpus, and its *use vector* describes
the words around it. Splitting fits a mixture to each word's use vectors.
"""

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

# The options that have an effect only with `split=True`.
OF_SPLIT = (
    "sense_likeness",
    "min_uses",
    "examples",
    "substitutes",
    "most_uses",
    "network_uses",
    "beyond_repeat",
    "between_words",
    "sense_prior",
    "vagueness",
    "use_variance",
    "half_trusted",
)
_OF_ADAGRAD = ("learning_rate", "initial_accumulator", "variance_rate", "decay")
_FEWEST_USES = 15  # The lowest value that `min_uses` and `most_uses` may have.


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """The settings of `fit`, of which the first twelve matter most.

    Options are hashable, so that they can be a static argument of `jax.jit`.

    Example:
        >>> Options(dim=50).split, Options.paper().split
        (True, False)
    """

    # --- The settings most worth changing ---

    # The most senses that a word can have.
    components: int = 5
    # The dimensions of each component.
    dim: int = 100
    # True trains one Gaussian for each word, and then splits the words that have several senses.
    # False trains all components from the start, as the papers do.
    split: bool = True
    # "spherical" gives a component one variance, and "diagonal" gives it one for each dimension.
    covariance: str = "spherical"
    # How well a word fits a context: one of `ENERGY_NAMES`, or f(word, context) -> log E.
    energy: str | Callable[..., Any] = "gm_kl"
    # The number of passes over the corpus.
    epochs: int = 6
    # The number of context words on either side of a word.
    window: int = 10
    # word2vec's threshold t. A word of frequency f is kept with probability √(t/f) + t/f, and
    # 0 keeps every token.
    subsample: float = 2e-5
    # Adagrad's learning rate.
    learning_rate: float = 0.1
    # The number of words in a step, over all devices. 0 chooses one that suits the device. The
    # choice for accelerators is untuned: sweep 512 and 16,384 to see what it costs in quality.
    batch_words: int = 0
    # Two senses merge if their cosine is above this. Raise it for more and finer senses.
    sense_likeness: float = 0.5
    # A word with fewer uses than this keeps one sense.
    min_uses: int = 50

    # --- The loss ---

    # "softmax", the papers' "max_margin", or f(true log E, negatives' log E) -> a pair's loss.
    loss: str | Callable[..., Any] = "softmax"
    # The margin of "max_margin", which gives each pair one negative.
    margin: float = 1.0
    # The number of negatives for any other loss. Each run of 32 consecutive words shares them,
    # so the kernel makes more negatives nearly free.
    negatives: int = 16
    # Negatives are drawn in proportion to their count to this power.
    noise_exponent: float = 0.5
    # True gives contexts a table of their own, of single Gaussians. False uses the words' table.
    separate_contexts: bool = True
    # A tree of parameters to train, at their first values. The energy is then
    # f(params, word, context).
    energy_params: Any = None

    # --- The training pairs ---

    # "dynamic" draws each word's window from 1 to `window`, as word2vec does. "linear" takes every
    # pair, and weights it by how often "dynamic" would draw it. The kernel scores every pair of
    # the window in either case.
    window_shape: str = "linear"
    # `subsample` doubles until it keeps this share of the tokens, as a small corpus needs.
    least_kept: float = 0.25
    # Only this many copies of a passage are kept, so that footers teach little. 0 keeps them all.
    max_repeats: int = 3

    # --- The optimiser, and the first parameters ---

    # Any of optax's optimisers, in place of Adagrad. Each of its steps updates the whole tables.
    optimizer: Any = None
    # The variances' learning rate, as a share of `learning_rate`.
    variance_rate: float = 0.05
    # Whether the learning rate falls linearly to 0.
    decay: bool = True
    # The first value of Adagrad's accumulators, for a loss that is summed over the batch.
    initial_accumulator: float = 1.0
    # The first means are drawn from the paper's U(±√(3/D)), times this.
    initial_scale: float = 0.1
    # Every variance starts at `initial_variance`, and training keeps it between the other two.
    initial_variance: float = 0.05
    min_variance: float = 0.02
    max_variance: float = 5.0

    # --- After training: the means and the variances ---

    # The means are centred, and divided by their covariance to this power. 0 leaves them alone,
    # and 0.5 whitens them completely.
    whitening: float = 0.1
    # How far a word's mean turns towards the words that have the same immediate neighbours.
    substitutes: float = 0.8
    # How far the forms of a word, such as its singular and plural, turn towards each other.
    word_forms: float = 2.0
    # Whether the variances learn which senses are broad, for entailment. See `entailment.py`.
    breadth: bool = True

    # --- Splitting: the use vectors. See `senses/context_encoder.py`. ---

    # The number of uses that train the network which guesses a word from its context.
    network_uses: int = 1_300_000
    # This scales the weight of a context token that is nearer to another use of the same word.
    beyond_repeat: float = 0.25
    # Use vectors are whitened by the covariance within words, plus this share of the covariance
    # between words. Without it, whitening would erase the senses in a corpus of few topics.
    between_words: float = 0.15
    # A context of this many known words gives a use vector of half the length, and a less sure tag.
    half_trusted: float = 20.0

    # --- Splitting: the mixture over a word's use vectors. See `senses/em.py`. ---

    # EM sees at most this many of a word's uses, drawn at random. More told senses apart no better.
    # A word that an external encoder reads gets a third as many.
    most_uses: int = 384
    # Before two senses are compared, each gains this share of the word's average use. That keeps a
    # name, as in "Citizen Kane", from becoming a sense.
    sense_prior: float = 0.06
    # A word whose average use vector is about this short occurs anywhere, and keeps one sense.
    vagueness: float = 0.16
    # The variance of every sense's density, which sets how sure the tags are. It is wider than EM
    # finds, because a use vector's dimensions are not independent.
    use_variance: float = 0.035
    # The number of quotations from the corpus that are kept for each sense.
    examples: int = 3

    @classmethod
    def paper(cls, **changes: Any) -> "Options":
        """Returns `PAPER`, which holds GM_KL's settings, with any `changes`."""
        return dataclasses.replace(PAPER, **changes)

    @property
    def trained_components(self) -> int:
        """The number of components that each word has during training, before any splitting."""
        return 1 if self.split else self.components

    @property
    def equations(self) -> tuple[str, ...]:
        """The dotted names of the functions that these options train on."""
        names: tuple[str, ...] = digests.OF_STEP
        if self.split:
            names += digests.OF_SPLITTING
        if self.breadth:
            names += digests.OF_BREADTH
        return names

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Options) and self._hashable_values() == other._hashable_values()

    def __hash__(self) -> int:
        return hash(self._hashable_values())

    def _hashable_values(self) -> tuple[object, ...]:
        values = dict(vars(self))
        # `jit` compiles the energy's parameters in, so their values must tell options apart.
        values["energy_params"] = fingerprints.fingerprint(self.energy_params)
        return tuple(values.values())

    def __post_init__(self) -> None:
        self._check_choices()
        self._check_numbers()
        self._check_combinations()
        self._refuse_unused()

    def _check_choices(self) -> None:
        require_choice("covariance", self.covariance, ("spherical", "diagonal"))
        require_choice("window_shape", self.window_shape, ("linear", "dynamic"))
        if not callable(self.energy):
            require_choice("energy", self.energy, ENERGY_NAMES)
        if not callable(self.loss):
            require_choice("loss", self.loss, ("softmax", "max_margin"))
        if self.optimizer is not None:
            require_optimizer(self.optimizer)

    def _check_numbers(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if not isinstance(value, int | float):
                continue
            if field.name != "sense_likeness":  # A cosine may be negative.
                require_at_least(0, **{field.name: value})
            if field.type is int:
                require(value == int(value), f"{field.name} must be a whole number, not {value}.")
                object.__setattr__(self, field.name, int(value))

        require_at_least(
            1,
            components=self.components,
            dim=self.dim,
            negatives=self.negatives,
            window=self.window,
            epochs=self.epochs,
        )
        require_at_least(_FEWEST_USES, min_uses=self.min_uses, most_uses=self.most_uses)
        require_positive(
            learning_rate=self.learning_rate,
            initial_accumulator=self.initial_accumulator,
            initial_scale=self.initial_scale,
            min_variance=self.min_variance,
            max_variance=self.max_variance,
            use_variance=self.use_variance,
        )
        require(
            -1 <= self.sense_likeness <= 1,
            f"sense_likeness must be a cosine, from -1 to 1, not {self.sense_likeness}.",
        )
        require(self.least_kept < 1, f"least_kept must be below 1, not {self.least_kept}.")
        require(self.whitening <= 0.5, f"whitening must be at most 0.5, not {self.whitening}.")

    def _check_combinations(self) -> None:
        if self.energy_params is not None:
            require(callable(self.energy), "energy_params needs an energy of your own.")
        if self.energy in ONE_COMPONENT_ENERGIES:
            require(
                self.trained_components == 1,
                f"The energy {self.energy} needs components=1, not {self.components}.",
            )
        require(
            self.examples <= self.most_uses, f"examples must be at most most_uses={self.most_uses}."
        )
        require(
            self.min_variance <= self.initial_variance <= self.max_variance,
            "The variances must be in order: min_variance ≤ initial_variance ≤ max_variance.",
        )

    def _refuse_unused(self) -> None:
        """Refuses an option that was changed, though the other options leave it with no effect."""
        if not self.split:
            require_defaults(self, OF_SPLIT, "with split=False")
        if self.loss == "max_margin":
            require_defaults(self, ["negatives"], "with this loss")
        else:
            require_defaults(self, ["margin"], "with this loss")
        if self.optimizer is not None:
            for name in _OF_ADAGRAD:
                preset_values = (getattr(Options, name), _PAPER_SETTINGS[name])
                is_unchanged = getattr(self, name) in preset_values
                require(
                    is_unchanged,
                    f"{name} applies only to Adagrad, not to your optimizer. Leave it out.",
                )


# The settings that the paper leaves open are those of word2gm's run on text8.
_PAPER_SETTINGS: dict[str, Any] = {
    "components": 2,
    "dim": 50,
    "split": False,
    "covariance": "diagonal",
    "epochs": 10,
    "subsample": 1e-5,
    "learning_rate": 0.05,
    "loss": "max_margin",
    "noise_exponent": 0.75,
    "separate_contexts": False,
    "window_shape": "dynamic",
    "least_kept": 0.0,
    "max_repeats": 0,
    "variance_rate": 1.0,
    "decay": False,
    "initial_accumulator": 0.1 * 128**2,  # word2gm's 0.1 is for the mean loss of a batch of 128.
    "initial_scale": 1.0,
    "whitening": 0.0,
    "word_forms": 0.0,
    "breadth": False,
}
PAPER = Options(**_PAPER_SETTINGS)
