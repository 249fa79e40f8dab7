"""The settings of the two algorithms: `Options` for our default, `PaperOptions` for MoE-GloVe.

Begin with `Options`, whose most useful fields come first. Its comments use these terms:

    named facet    A facet that the user seeded with words or taught with labels. The other
                   learned facets are "discovered".
    initial fit    One vector space for all the words, which is fitted before EM begins.
    context        An entity's vector in the initial fit.
    rivals         The facets that a facet should not repeat: those before it, and the other
                   named facets.

A number that no user should need to set is not an option, but a constant beside its use.
"""

import collections
import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from embedcore.errors import (
    require,
    require_at_least,
    require_choice,
    require_defaults,
    require_optimizer,
    require_positive,
)
from facets import digests
from facets.labels import check_facet_name

if TYPE_CHECKING:  # These are slow to import, and reading the options needs none of them.
    import flax.linen as nn
    import jax
    import optax

WordsByFacet = Mapping[str, Sequence[str]]


@dataclasses.dataclass(frozen=True)
class Options:
    """The settings of the default method, whose equations are in `facets.anchored`.

    An instance is hashable, so it can be a static argument of `jax.jit`. docs/results-facets.md
    says on which data the defaults were chosen.
    """

    # The number of facets, K. It grows if more facets than this are seeded or taught.
    experts: int = 4
    # The dimensions of all K facets together. It is rounded up to a multiple of K. Each named facet
    # beyond `experts`, and each given facet, adds one more facet of the same size.
    total_dim: int = 100
    # Some words for each facet that you want, as in {"place": ["japan", "brazil"]}. A seed may
    # be a phrase. One that the texts lack is skipped with a warning, but each facet needs one
    # that is known.
    seeds: WordsByFacet = dataclasses.field(default_factory=dict, hash=False)
    # The words that a named facet must not take, as in {"grape": ["oak"]}. They still count in
    # the facet's share of the context.
    exclude: WordsByFacet = dataclasses.field(default_factory=dict, hash=False)

    # --- The length of training.

    # The number of EM rounds.
    rounds: int = 4
    # The passes of alternating least squares in the initial fit.
    start_epochs: int = 7

    # --- The finished vectors. Each facet is its expert plus a share of the context, as
    # `facets.training.add_context` explains.

    # The length of a named facet's expert, relative to the facet's share of the context.
    named_focus: float = 2.0
    # The same for a discovered facet. More makes the facet purer, and the full space worse.
    discovered_focus: float = 0.4
    # A named expert's variances are raised to the power 1 − 2·this, so that rare values count.
    named_flattening: float = 0.15
    # The same for a discovered expert. Less is purer, but the full space classifies worse.
    discovered_flattening: float = 0.2
    # Whether to centre the vectors, even out the facets' lengths and scale each row to length 1.
    normalize: bool = True
    # The weight of the entities' own embeddings, if the data has any, relative to their words.
    vector_weight: float = 1.0

    # --- The objective, which decides the words of each facet.

    # A word joins a facet if the squared length of its centroid there is above this cost.
    word_cost: float = 0.06
    # β, the inverse temperature of the E-step. More assigns each word more firmly.
    sharpness: float = 8.0
    # The weight of what the context predicts of a facet. Through it, "yen" suggests Japan.
    context_weight: float = 0.6
    # The ridge penalty for predicting a facet from its rivals, relative to their mean variance.
    # The prediction is subtracted, so a larger penalty lets the facets overlap more.
    rival_ridge: float = 0.1

    # --- The initial fit.

    # The ridge penalty of its least squares.
    regularization: float = 0.01
    # Whether well-fitted entities weigh less. If not, many near-copies take most dimensions.
    reweight_entities: bool = True
    # Whether to shrink its last dimensions, which in a small data set are mostly noise.
    denoise: bool = True

    # --- The gate, an MLP from a word's vector to the word's probability of each facet.

    # The number of its hidden units.
    gate_hidden: int = 32
    # Its passes over the vocabulary in each round.
    gate_epochs: int = 5
    # Its learning rate, for Adagrad.
    gate_learning_rate: float = 0.05
    # The number of words in each of its steps.
    batch_size: int = 1000

    # --- Parts of your own. docs/extending.md has examples.

    # Replaces the MLP: gate(K) is a flax module from word vectors [V, P] to logits [V, K].
    gate: Callable[[int], "nn.Module"] | None = None
    # Replaces the E-step: e_step(errors, gate) gives the responsibilities. All three are [K, V].
    e_step: Callable[["jax.Array", "jax.Array"], "jax.Array"] | None = None

    # --- Speed.

    # How many non-zero counts a device gathers at once. 0 chooses a size that suits the device.
    block_cells: int = 0

    def __post_init__(self) -> None:
        _check_shared_fields(self)
        for name, value in vars(self).items():
            if type(value) in (int, float):
                require_at_least(0, **{name: value})
        require_positive(sharpness=self.sharpness)
        _make_whole(self, "rounds")
        _set_sizes(self, experts=max(self.experts, len(self.seeds)))
        object.__setattr__(self, "seeds", _checked_seeds(self.seeds))
        object.__setattr__(self, "exclude", _checked_exclusions(self.exclude, self.seeds))

    @staticmethod
    def paper(**changes: Any) -> "PaperOptions":
        """Returns the settings of MoE-GloVe as Alshaikh et al. (2020) print it, with `changes`."""
        return PaperOptions(**changes)

    @staticmethod
    def notebook(**changes: Any) -> "PaperOptions":
        """Returns the settings of MoE-GloVe as its authors' notebook trains it, with `changes`.

        Unlike the paper's text, the notebook fits every zero cell, starts from K independent fits,
        and weights the errors ε by GloVe's f. The notebook runs Adagrad over all N·V cells,
        whereas these settings solve the same least squares exactly. Their initial fits leave out
        the weight f.
        """
        settings: dict[str, Any] = {
            "solver": "als",
            "start_epochs": 1,
            "expert_epochs": 3,
            "zero_weight": 1.0,
            "independent_starts": True,
            "weighted_errors": True,
        }
        settings.update(changes)
        return PaperOptions(**settings)

    def named_facets(self, taught: Collection[str] = ()) -> list[str]:
        """Returns the names of the seeded facets, and then those of the other taught facets."""
        return list(dict.fromkeys([*self.seeds, *taught]))

    def with_room_for(self, taught: Collection[str]) -> "Options":
        """Returns these options with at least one expert for each seeded or taught facet."""
        experts = max(self.experts, len(self.named_facets(taught)))
        facet_dim = self.total_dim // self.experts
        return dataclasses.replace(self, experts=experts, total_dim=experts * facet_dim)

    @property
    def epochs(self) -> int:
        """The number of steps in a whole fit: the initial fit's epochs, and then the rounds."""
        return self.start_epochs + self.rounds

    @property
    def equations(self) -> tuple[str, ...]:
        """The names of the functions that this algorithm trains on."""
        return digests.OF_DEFAULT


@dataclasses.dataclass(frozen=True)
class PaperOptions:
    """The settings of MoE-GloVe, whose equations are in `facets.moe_glove`.

    The defaults are the paper's. Where the paper gives no value, they come from its authors' code.
    A "cell" is one entry of the matrix of counts.
    """

    # The number of facets, K.
    experts: int = 4
    # The dimensions of all K facets together. It is rounded up to a multiple of K.
    total_dim: int = 100

    # --- The length of training.

    # The number of EM rounds.
    rounds: int = 5
    # The epochs of the GloVe fit from which EM starts.
    start_epochs: int = 20
    # The epochs of the experts' M-step in each round.
    expert_epochs: int = 10

    # --- The experts.

    # "adagrad" trains on sampled cells. "als" solves the least squares over all N·V cells.
    solver: str = "adagrad"
    # The weight of a cell whose count is 0. The paper's is 1 on Wikipedia, and 0 elsewhere.
    zero_weight: float = 0.0
    # How many zero cells are sampled for each non-zero cell, if `zero_weight` is above 0.
    negatives: int = 1
    # The experts' learning rate, for Adagrad.
    learning_rate: float = 0.05
    # The number of cells in a step of the experts, and of words in a step of the gate.
    batch_size: int = 1000
    # The ridge penalty of "als", and of folding in a new entity.
    regularization: float = 0.01
    # Whether EM starts from K small GloVe fits, and not from slices of one. It needs "als".
    independent_starts: bool = False
    # Whether the errors ε weight each cell by GloVe's f(x).
    weighted_errors: bool = False
    # Whether to normalize the vectors as `Options` does. Neither the paper nor its notebook does.
    normalize: bool = False

    # --- The gate, an MLP from a word's vector to the word's probability of each facet.

    # The number of its hidden units.
    gate_hidden: int = 500
    # Its passes over the vocabulary in each round.
    gate_epochs: int = 20
    # Its learning rate, for Adagrad.
    gate_learning_rate: float = 0.05

    # --- Parts of your own. docs/extending.md has examples.

    # Replaces the squared residual of a cell: cell_loss(prediction, count).
    cell_loss: Callable[["jax.Array", "jax.Array"], "jax.Array"] | None = None
    # Replaces the experts' Adagrad with any optimiser from optax. Each of its steps updates the
    # whole tables, whereas Adagrad's touches only the batch's rows.
    optimizer: "optax.GradientTransformation | None" = None
    # Replaces the MLP: gate(K) is a flax module from word vectors [V, P] to logits [V, K].
    gate: Callable[[int], "nn.Module"] | None = None
    # Replaces the E-step: e_step(errors, gate) gives the responsibilities. All three are [K, V].
    e_step: Callable[["jax.Array", "jax.Array"], "jax.Array"] | None = None

    def __post_init__(self) -> None:
        _check_shared_fields(self)
        _require_counts(self, "rounds", "expert_epochs", "negatives")
        _require_functions(self, "cell_loss")
        require_choice("solver", self.solver, ("adagrad", "als"))
        require_at_least(0, zero_weight=self.zero_weight)
        require_positive(learning_rate=self.learning_rate)
        if self.optimizer is not None:
            require_optimizer(self.optimizer)

        # A setting that would have no effect is refused, not ignored.
        if self.solver == "als":
            require(
                self.zero_weight == 1, 'solver="als" fits every cell, so zero_weight must be 1.'
            )
            require_defaults(self, ["negatives", "learning_rate", "optimizer"], 'with solver="als"')
        else:
            require_defaults(self, ["independent_starts"], 'with solver="adagrad"')
        if self.zero_weight == 0:
            require_defaults(self, ["negatives"], "with zero_weight=0")
        if self.optimizer is not None:
            require_defaults(self, ["learning_rate"], "with an optimizer")
        _set_sizes(self, experts=self.experts)

    def named_facets(self, taught: Collection[str] = ()) -> list[str]:
        """Returns no names, because the paper's method discovers every facet."""
        return []

    def with_room_for(self, taught: Collection[str]) -> "PaperOptions":
        """Returns these options unchanged, or refuses if any facet is taught."""
        require(not taught, "The paper's method takes no labels. Teach with the default Options.")
        return self

    @property
    def epochs(self) -> int:
        """The number of steps in a whole fit: GloVe's epochs, and then those of every round."""
        return self.start_epochs + self.rounds * self.expert_epochs

    @property
    def equations(self) -> tuple[str, ...]:
        """The names of the functions that this algorithm trains on."""
        return digests.OF_PAPER


AnyOptions = Options | PaperOptions


def _check_shared_fields(options: AnyOptions) -> None:
    """Checks the fields that both classes of options have."""
    _require_counts(
        options, "experts", "total_dim", "batch_size", "gate_hidden", "gate_epochs", "start_epochs"
    )
    require_positive(
        regularization=options.regularization, gate_learning_rate=options.gate_learning_rate
    )
    _require_functions(options, "gate", "e_step")
    if options.gate is not None:
        require_defaults(options, ["gate_hidden"], "with a gate of your own")


def _require_counts(options: AnyOptions, *names: str) -> None:
    """Requires each of the named fields to be a whole number, 1 or more."""
    for name in names:
        require_at_least(1, **{name: getattr(options, name)})
        _make_whole(options, name)


def _make_whole(options: AnyOptions, name: str) -> None:
    """Turns a field such as 2.0 into an int, and refuses one such as 2.5."""
    value = getattr(options, name)
    require(value == int(value), f"{name} must be a whole number, not {value}.")
    object.__setattr__(options, name, int(value))


def _require_functions(options: AnyOptions, *names: str) -> None:
    """Requires each of the named fields to be a function or None."""
    for name in names:
        value = getattr(options, name)
        require(value is None or callable(value), f"{name} must be a function, not {value!r}.")


def _set_sizes(options: AnyOptions, experts: int) -> None:
    """Sets the number of experts, and gives each one the dimensions asked for, rounded up."""
    facet_dim = (options.total_dim + options.experts - 1) // options.experts
    # The dataclass is frozen, so plain assignment would fail.
    object.__setattr__(options, "total_dim", experts * facet_dim)
    object.__setattr__(options, "experts", experts)


def _checked_seeds(seeds: WordsByFacet) -> dict[str, tuple[str, ...]]:
    """Returns each facet's distinct seeds, and refuses a word that seeds two facets."""
    checked = {facet: _distinct_words(facet, words) for facet, words in seeds.items()}
    facets_per_word: collections.Counter[str] = collections.Counter()
    for words in checked.values():
        facets_per_word.update(_in_lower_case(words))
    repeated = sorted(word for word, count in facets_per_word.items() if count > 1)
    require(not repeated, f"A word can seed only one facet: {', '.join(repeated)}.")
    return checked


def _checked_exclusions(exclude: WordsByFacet, seeds: WordsByFacet) -> dict[str, tuple[str, ...]]:
    """Returns each facet's distinct excluded words, and refuses one that also seeds the facet."""
    checked = {}
    for facet, words in exclude.items():
        if len(words) == 0:
            continue
        checked[facet] = _distinct_words(facet, words)
        both = _in_lower_case(checked[facet]) & _in_lower_case(seeds.get(facet, ()))
        require(
            not both,
            f"The facet {facet!r} has {', '.join(sorted(both))} in both its seeds and its "
            "excluded words.",
        )
    return checked


def _distinct_words(facet: str, words: Sequence[str]) -> tuple[str, ...]:
    """Returns a facet's words in order, once each. A string is split at white space."""
    if isinstance(words, str):
        words = words.split()
    require(len(words), f"The facet {facet!r} has no seed words.")
    check_facet_name(facet)
    return tuple(dict.fromkeys(str(word) for word in words))


def _in_lower_case(words: Sequence[str]) -> set[str]:
    return {word.lower() for word in words}
