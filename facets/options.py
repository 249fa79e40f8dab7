"""Every setting of a fit."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from embedcore.errors import require, require_at_least, require_choice, require_positive
from embedcore.text import normalize


@dataclasses.dataclass(frozen=True)
class Options:
    """How to fit. The defaults are our recipe, and `Options.paper()` is the paper's method.

    Attributes:
        experts: K, the number of facets.
        total_dim: The dimensions of all facets together.
        seeds: Named facets, such as {"place": ["japan", "brazil"]}. They come first.
        target: "log" is the paper's log x. "tfidf" is log(1 + x)·idf², in rows of length 1.
        biases: Whether entities and words have biases.
        zero_weight: α, the weight of a zero cell (under Adagrad, of each one sampled).
        shared: Each expert is a projection of the starting fit, not a fit of its own.
        balanced: Start the gate by k-means, scale ε per word and even the experts' loads.
        reweight_entities: In ALS's starting fit, entities that it explains badly count for more.
        denoise: Shrink the shared fit's singular values by what noise alone would give.
        separation: How far shared experts are pushed apart at the end: 0 (not) to 1 (orthogonal).
        normalize: Centre the vectors, even out the facets' lengths and scale to length 1.
        solver: "als" (alternating least squares) or "adagrad".
        start_epochs: Passes of the single-expert fit from which EM starts.
        rounds: EM rounds.
        expert_epochs: Passes of the experts in each round.
        regularization: ALS's ridge penalty.
        learning_rate: Adagrad's rate for the experts.
        batch_size: Cells in a step of Adagrad, and words in a step of the gate.
        negatives: Zero cells that Adagrad samples for each non-zero cell.
        gate_hidden: Width of the gate's hidden layer.
        gate_epochs: Passes of the gate in each round.
        gate_learning_rate: Adagrad's rate for the gate.
    """

    experts: int = 4
    total_dim: int = 100
    seeds: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict, hash=False)
    target: str = "tfidf"
    biases: bool = False
    zero_weight: float = 1.0
    shared: bool = True
    balanced: bool = True
    reweight_entities: bool = True
    denoise: bool = True
    separation: float = 0.4
    normalize: bool = True
    solver: str = "als"
    start_epochs: int = 7
    rounds: int = 6
    expert_epochs: int = 1
    regularization: float = 0.01
    learning_rate: float = 0.05
    batch_size: int = 1000
    negatives: int = 1
    gate_hidden: int = 32
    gate_epochs: int = 5
    gate_learning_rate: float = 0.05

    def __post_init__(self) -> None:
        require_choice("target", self.target, ("tfidf", "log"))
        require_choice("solver", self.solver, ("als", "adagrad"))
        require_at_least(0, zero_weight=self.zero_weight, negatives=self.negatives)
        require(0 <= self.separation <= 1, f"separation is from 0 to 1, not {self.separation}.")
        require_at_least(
            1,
            experts=self.experts,
            total_dim=self.total_dim,
            start_epochs=self.start_epochs,
            rounds=self.rounds,
            expert_epochs=self.expert_epochs,
            batch_size=self.batch_size,
            gate_hidden=self.gate_hidden,
            gate_epochs=self.gate_epochs,
        )
        require_positive(
            regularization=self.regularization,
            learning_rate=self.learning_rate,
            gate_learning_rate=self.gate_learning_rate,
        )
        require(
            self.total_dim % self.experts == 0,
            f"experts={self.experts} must divide total_dim={self.total_dim}. "
            f"Try total_dim={-(-self.total_dim // self.experts) * self.experts}.",
        )
        object.__setattr__(self, "seeds", self._checked_seeds())

    def _checked_seeds(self) -> dict[str, tuple[str, ...]]:
        require(
            len(self.seeds) <= self.experts,
            f"seeds names {len(self.seeds)} facets, but experts={self.experts}. Raise experts.",
        )
        require(self.balanced or not self.seeds, "Seeded facets need balanced=True.")
        seeds = {}
        for name, given in self.seeds.items():
            words = given.split() if isinstance(given, str) else given
            require(len(words), f"The facet {name!r} has no seed words.")
            require(
                name.removeprefix("facet ") and not name.removeprefix("facet ").isdecimal(),
                f"The name {name!r} would read as a facet's index. Choose another.",
            )
            seeds[name] = tuple(dict.fromkeys(map(normalize, words)))
        every = [word for words in seeds.values() for word in words]
        repeated = sorted({word for word in every if every.count(word) > 1})
        require(not repeated, f"A word can seed only one facet: {', '.join(repeated)}.")
        return seeds

    @classmethod
    def paper(cls, **changes: Any) -> "Options":
        """MoE-GloVe as Alshaikh et al. (2020) print it, with any `changes`."""
        literal = cls(
            target="log",
            biases=True,
            zero_weight=0.0,
            shared=False,
            balanced=False,
            reweight_entities=False,
            denoise=False,
            separation=0.0,
            normalize=False,
            solver="adagrad",
            start_epochs=20,
            rounds=5,
            expert_epochs=10,
            gate_hidden=500,
            gate_epochs=20,
        )
        return dataclasses.replace(literal, **changes)

    @property
    def _epochs(self) -> int:
        return self.start_epochs + self.rounds * self.expert_epochs
