"""The settings of each algorithm. `Options` is ours, and `Options.paper()` is the paper's."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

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

Words = Mapping[str, Sequence[str]]  # By the name of a facet.


@dataclasses.dataclass(frozen=True)
class Options:
    """Of the default algorithm, `facets.algorithms.anchored`. It is hashable, for `jax.jit`.

    docs/results-facets.md says on which data the numbers were chosen.
    """

    experts: int = 4  # K. It grows if more facets than that are seeded or taught.
    total_dim: int = 100  # Of all K together, rounded up to a multiple of K.
    seeds: Words = dataclasses.field(default_factory=dict, hash=False)  # {"place": ["japan"]}
    exclude: Words = dataclasses.field(default_factory=dict, hash=False)  # Words it must not take.

    # The starting fit: one space for all words, which gives each entity its context.
    start_epochs: int = 7
    regularization: float = 0.01  # Its ridge penalty.
    reweight_entities: bool = True  # Otherwise a crowd of near-copies takes most dimensions.
    weight_floor: float = 0.2  # An entity weighs 1 / (this + its relative fitted energy).
    denoise: bool = True  # Shrinks the last dimensions, which in a small set are mostly noise.
    noise_level: float = 2.0  # A squared singular value of noise, in squared lengths of a row.
    inertia: float = (
        0.9  # With `start`: what each epoch but the first keeps of the last one's words.
    )
    vector_weight: float = 1.0  # Of the entities' own vectors, if given, beside their words.

    # The anchors: the word vectors from which a facet grows.
    reach: int = 400  # How many words count as near a facet's seeds.
    value_sharpness: float = 10.0  # Logits per unit of cosine, as a word chooses among the seeds.
    facet_sharpness: float = 20.0  # Likewise among seeded facets: "denim" is near "blue" too.
    inferred_trust: float = 0.7  # Scales the cosines of a word that has no pre-trained vector.
    count_weight: float = 0.6  # With no such vectors: of those from counts, beside word order's.
    anchor_weight: float = 2.0  # Of a named facet's anchors, beside the words that it gains.
    taught_ridge: float = 0.25  # Of the regression from a labelled entity's words to its classes.
    taught_vector_weight: float = 1.5  # There, of the sum of its words' pre-trained vectors.

    # Discovery: the search for seeds, among families of words with similar vectors.
    candidates: int = 3000  # So many of the commonest words are clustered into families.
    family_size: int = 150  # The largest family: about the countries and their adjectives.
    smallest_family: int = 6  # Fewer words are mostly the forms and synonyms of one.
    family_growth: float = 1.3  # A cluster this much larger than a family within it is another.
    discovered_seeds: int = 10
    evenness_power: float = 2.0  # In a family's merit. At 1, part of a family can beat the whole.
    topic_weight: float = 0.5  # Of the topic facet's anchors, beside a family's.
    topic_yield: float = 0.7  # How far those give up the words of the other facets.
    complete: float = 0.75  # A family that covers the entities so evenly precedes the topic facet.

    # The objective. `facets.homogeneity` has the equations.
    sharpness: float = 8.0  # β
    word_cost: float = 0.06  # A word joins a facet if its squared centroid there is above this.
    discovery_cost: float = 0.2  # Added in the discovered facets, so that named ones choose first.
    prior_cells: float = 30.0  # Pseudo-count that shrinks a rare word's centroid towards zero.
    context_weight: float = 0.6  # Of the starting fit's estimate, by which "yen" speaks of Japan.
    context_ridge: float = 1.0  # Of that estimate, relative to the context's mean variance.
    rival_ridge: float = 0.1  # Likewise, of the other facets' estimate of a facet.
    rounds: int = 4
    tolerance: float = 0.05  # Converged, if the last round moved less than this share of the words.

    gate_hidden: int = 32
    gate_epochs: int = 5  # In each round.
    gate_learning_rate: float = 0.05
    batch_size: int = 1000  # Words in a step of the gate.
    gate: Callable[[int], Any] | None = None  # gate(K) is a flax module from [V, P] to [V, K].
    e_step: Callable[[Any, Any], Any] | None = None  # From ε and g to S, each [K, V].

    # A finished facet is its expert plus a share of the context. See `facets.blending`.
    named_residual: float = 0.25  # The share of its rivals' estimate that a named expert gives up.
    named_focus: float = 2.0  # The length of a seeded or taught expert, beside that share.
    discovered_focus: float = 0.3  # More makes a discovered facet purer, and the full space worse.
    named_flattening: float = 0.15  # Variances go to the power 1 − 2·this, so rare values count.
    discovered_flattening: float = 0.35  # Less is purer, and classifies worse in the full space.
    normalize: bool = True  # Centres the vectors, evens out the facets and scales to length 1.
    evening: float = 0.3  # A length x becomes x / √(x² + this·mean x²), so a faint one stays faint.
    least_claim: float = 0.125  # √nearness × centroid length at which a word speaks of a facet.

    block_cells: int = 0  # Cells that a device gathers at once, for speed. 0 suits the device.

    def __post_init__(self) -> None:
        counts = ("start_epochs", "reach", "candidates", "family_size", "smallest_family")
        _check_shared(self, *counts, "discovered_seeds")
        fields = {name: value for name, value in vars(self).items() if type(value) in (int, float)}
        require_at_least(0, **fields)
        require_positive(sharpness=self.sharpness, least_claim=self.least_claim)
        require(self.inertia < 1, f"inertia must be under 1, not {self.inertia}.")
        require(self.rounds == int(self.rounds), f"rounds must be whole, not {self.rounds}.")
        require_defaults(self, ["noise_level"] * (not self.denoise), "with denoise=False")
        unweighted = ["weight_floor"] * (not self.reweight_entities)
        require_defaults(self, unweighted, "with reweight_entities=False")
        _set_sizes(self, max(self.experts, len(self.seeds)))
        object.__setattr__(self, "seeds", checked_seeds(self.seeds))
        object.__setattr__(self, "exclude", checked_exclusions(self.exclude, self.seeds))

    def named_facets(self, taught: Collection[str] = ()) -> list[str]:
        """The seeded facets, and then the others that are taught."""
        return list(dict.fromkeys([*self.seeds, *taught]))

    def with_room_for(self, taught: Collection[str]) -> "Options":
        """These options with an expert for each seeded or taught facet, if they have too few."""
        experts = max(self.experts, len(self.named_facets(taught)))
        total_dim = self.total_dim // self.experts * experts
        return dataclasses.replace(self, experts=experts, total_dim=total_dim)

    @property
    def epochs(self) -> int:
        return self.start_epochs + self.rounds

    @property
    def equations(self) -> tuple[str, ...]:
        """The names of the functions that this algorithm trains on."""
        return digests.OF_DEFAULT

    @staticmethod
    def paper(**changes: Any) -> "PaperOptions":
        """MoE-GloVe as Alshaikh et al. (2020) print it, with any `changes`."""
        return PaperOptions(**changes)

    @staticmethod
    def notebook(**changes: Any) -> "PaperOptions":
        """MoE-GloVe as the authors' notebook trains it, with any `changes`.

        Unlike the paper's text, it fits every zero cell, starts from K independent fits, and
        weights ε by f. It runs Adagrad over all N·V cells, where this solves the least squares.
        """
        settings: dict[str, Any] = {"solver": "als", "start_epochs": 1, "expert_epochs": 3}
        settings |= {"zero_weight": 1.0, "independent_starts": True, "weighted_errors": True}
        return PaperOptions(**settings | changes)


@dataclasses.dataclass(frozen=True)
class PaperOptions:
    """Of `facets.algorithms.paper`. The numbers are the paper's, or else its authors' code's."""

    experts: int = 4
    total_dim: int = 100
    start_epochs: int = 20  # Of the GloVe fit from which EM starts.
    rounds: int = 5
    expert_epochs: int = 10  # In each round.
    independent_starts: bool = False  # K small fits, in place of parts of one. It needs "als".
    weighted_errors: bool = False  # ε weights each cell by GloVe's f(x).
    tolerance: float = 0.05

    solver: str = "adagrad"  # On sampled cells. "als" solves exactly, over all N·V cells.
    zero_weight: float = 0.0  # Of a zero cell. The paper's is 1 on Wikipedia, and 0 elsewhere.
    negatives: int = 1  # Zero cells sampled for each non-zero cell, if they have any weight.
    learning_rate: float = 0.05
    batch_size: int = 1000  # Cells in a step of the experts, and words in a step of the gate.
    regularization: float = 0.01  # The ridge penalty of "als", and of embedding a new entity.
    cell_loss: Callable[[Any, Any], Any] | None = None  # f(prediction, count), in place of r².
    optimizer: Any = None  # Any of optax's, in place of the experts' Adagrad.

    gate_hidden: int = 500
    gate_epochs: int = 20
    gate_learning_rate: float = 0.05
    gate: Callable[[int], Any] | None = None
    e_step: Callable[[Any, Any], Any] | None = None

    normalize: bool = False  # Neither the paper nor its notebook does.
    evening: float = 1.0  # As in `Options`.

    def __post_init__(self) -> None:
        _check_shared(self, "start_epochs", "rounds", "expert_epochs", "negatives")
        require_choice("solver", self.solver, ("adagrad", "als"))
        require_at_least(0, zero_weight=self.zero_weight, tolerance=self.tolerance)
        require_positive(learning_rate=self.learning_rate)
        if self.optimizer is not None:
            require_optimizer(self.optimizer)
        if self.solver == "als":
            require(
                self.zero_weight == 1, 'solver="als" fits every cell, so zero_weight must be 1.'
            )
            sampling = ["negatives", "learning_rate", "optimizer"]
            require_defaults(self, sampling, 'with solver="als"')
        else:
            require_defaults(self, ["independent_starts"], 'with solver="adagrad"')
        require_defaults(self, ["negatives"] * (not self.zero_weight), "with zero_weight=0")
        require_defaults(self, ["learning_rate"] * bool(self.optimizer), "with an optimizer")
        _set_sizes(self, self.experts)

    def named_facets(self, taught: Collection[str] = ()) -> list[str]:
        return []

    def with_room_for(self, taught: Collection[str]) -> "PaperOptions":
        require(not taught, "The paper's method takes no labels. Teach with the default Options.")
        return self

    @property
    def epochs(self) -> int:
        return self.start_epochs + self.rounds * self.expert_epochs

    @property
    def equations(self) -> tuple[str, ...]:
        return digests.OF_PAPER


AnyOptions = Options | PaperOptions


def _check_shared(options: AnyOptions, *counts: str) -> None:
    for name in ("experts", "total_dim", "batch_size", "gate_hidden", "gate_epochs", *counts):
        value = getattr(options, name)
        require_at_least(1, **{name: value})
        require(value == int(value), f"{name} must be a whole number, not {value}.")
    require_positive(
        regularization=options.regularization, gate_learning_rate=options.gate_learning_rate
    )
    for name in ("gate", "e_step", "cell_loss"):
        given = getattr(options, name, None)
        require(given is None or callable(given), f"{name} must be a function, not {given!r}.")
    require_defaults(options, ["gate_hidden"] * bool(options.gate), "with a gate of your own")
    require_defaults(options, ["evening"] * (not options.normalize), "with normalize=False")


def _set_sizes(options: AnyOptions, experts: int) -> None:
    object.__setattr__(options, "total_dim", experts * -(-options.total_dim // options.experts))
    object.__setattr__(options, "experts", experts)


# MERGED from facets/seeds.py


Seeds = Mapping[str, Sequence[str]]


def checked_seeds(given: Seeds) -> dict[str, tuple[str, ...]]:
    """Each facet's seeds, once each. A string is split at white space."""
    seeds = {}
    for name, listed in given.items():
        words = listed.split() if isinstance(listed, str) else listed
        require(len(words), f"The facet {name!r} has no seed words.")
        check_facet_name(name)
        seeds[name] = tuple(dict.fromkeys(map(str, words)))
    every = [word for words in seeds.values() for word in set(map(str.lower, words))]
    repeated = sorted({word for word in every if every.count(word) > 1})
    require(not repeated, f"A word can seed only one facet: {', '.join(repeated)}.")
    return seeds


def checked_exclusions(given: Seeds, seeds: Seeds) -> dict[str, tuple[str, ...]]:
    excluded = {name: checked_seeds({name: own})[name] for name, own in given.items() if len(own)}
    for name, words in excluded.items():
        both = set(map(str.lower, words)).intersection(map(str.lower, seeds.get(name, ())))
        require(not both, f"The facet {name!r} both has and excludes {', '.join(sorted(both))}.")
    return excluded
