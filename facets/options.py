"""Every setting of a fit."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from embedcore.errors import require, require_at_least, require_choice, require_positive
from facets.seeds import checked_seeds


@dataclasses.dataclass(frozen=True)
class Options:
    """How to fit. The defaults are our recipe, and `Options.paper()` is the paper's method.

    Attributes:
        experts: K, the number of facets. It grows if more than that are seeded or taught.
        total_dim: The dimensions of all facets together, rounded up to a multiple of K.
        seeds: Named facets, such as {"place": ["japan", "new zealand"]}. They come first.
        target: "log" is the paper's log x. "tfidf" is log(1 + x)·idf², in rows of length 1.
        biases: Whether entities and words have biases.
        zero_weight: α, the weight of a zero cell (under Adagrad, of each one sampled).
        shared: The experts draw on the starting fit. Otherwise each is a fit of its own.
        balanced: Start the gate by k-means, scale ε per word and even the experts' loads.
        reweight_entities: In ALS's starting fit, entities that it explains badly count for more.
        denoise: Shrink the shared fit's singular values by what noise alone would give.
        separation: How far unanchored shared experts are pushed apart: 0 (not) to 1 (orthogonal).
        normalize: Centre the vectors, even out the facets' lengths and scale to length 1.
        solver: "als" (alternating least squares) or "adagrad".
        start_epochs: Passes of the single-expert fit from which EM starts.
        rounds: EM rounds. Anchored experts can do with none.
        expert_epochs: Passes of the experts in each round.
        regularization: ALS's ridge penalty.
        learning_rate: Adagrad's rate for the experts.
        batch_size: Cells in a step of Adagrad, and words in a step of the gate.
        negatives: Zero cells that Adagrad samples for each non-zero cell.
        gate_hidden: Width of the gate's hidden layer.
        gate_epochs: Passes of the gate in each round.
        gate_learning_rate: Adagrad's rate for the gate.
        anchored: Each expert grows from seeds, given or discovered. It needs `shared`, `balanced`
            and the "tfidf" target. Without it, shared experts are subspaces of the starting fit.
        independent_starts: Separate experts start from K small fits, not from parts of one.
        weighted_errors: The ε of separate experts weights each cell by GloVe's f(x).
        tolerance: A fit has converged if its last round moved less than this share of the words,
            by weight. With 0 that is not measured.
        gate: A network in place of the MLP. `gate(K)` is a flax module from word vectors [V, P]
            to logits [V, K].
        e_step: A function from the errors ε and the gate g to responsibilities, each [K, V].
        block_cells: How many cells a device gathers at once; 0 suits the device. It changes
            only the speed, the memory and the rounding.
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
    rounds: int = 4
    expert_epochs: int = 1
    regularization: float = 0.01
    learning_rate: float = 0.05
    batch_size: int = 1000
    negatives: int = 1
    gate_hidden: int = 32
    gate_epochs: int = 5
    gate_learning_rate: float = 0.05
    anchored: bool = True
    independent_starts: bool = False
    weighted_errors: bool = False
    tolerance: float = 0.05
    gate: Callable[[int], Any] | None = None
    e_step: Callable[[Any, Any], Any] | None = None
    block_cells: int = 0

    def __post_init__(self) -> None:
        require_choice("target", self.target, ("tfidf", "log"))
        require_choice("solver", self.solver, ("als", "adagrad"))
        require_at_least(
            0, zero_weight=self.zero_weight, negatives=self.negatives, tolerance=self.tolerance
        )
        require_at_least(0, block_cells=self.block_cells)
        require(0 <= self.separation <= 1, f"separation is from 0 to 1, not {self.separation}.")
        require_at_least(
            1,
            experts=self.experts,
            total_dim=self.total_dim,
            start_epochs=self.start_epochs,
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
        for name in ("gate", "e_step"):
            given = getattr(self, name)
            require(given is None or callable(given), f"{name} must be a function, not {given!r}.")
        require_at_least(self.recipe != "anchored", rounds=self.rounds)
        require(self.balanced or not self.seeds, "Seeded facets need balanced=True.")
        require(
            not (self.independent_starts or self.weighted_errors)
            or (self.recipe, self.solver, self.target) == ("separate", "als", "log"),
            "independent_starts and weighted_errors need shared=False, solver=als and target=log.",
        )
        dim, experts = -(-self.total_dim // self.experts), max(self.experts, len(self.seeds))
        object.__setattr__(self, "seeds", checked_seeds(self.seeds))
        object.__setattr__(self, "experts", experts)
        object.__setattr__(self, "total_dim", experts * dim)

    @property
    def recipe(self) -> str:
        """The module of `facets.training` that these options choose."""
        if not self.shared:
            return "separate"
        can_anchor = self.balanced and self.target == "tfidf"
        return "anchored" if self.anchored and can_anchor else "projected"

    def named_facets(self, taught: Collection[str] = ()) -> list[str]:
        """The seeded facets, and then the others that are taught."""
        return list(dict.fromkeys([*self.seeds, *taught]))

    def with_room_for(self, taught: Collection[str]) -> "Options":
        """These options with an expert for each seeded or taught facet, if they have too few."""
        require(
            self.recipe == "anchored" or not taught,
            "Taught facets need the default recipe: anchored, shared and balanced, on tfidf.",
        )
        experts = max(self.experts, len(self.named_facets(taught)))
        total_dim = self.total_dim // self.experts * experts
        return dataclasses.replace(self, experts=experts, total_dim=total_dim)

    @classmethod
    def paper(cls, **changes: Any) -> "Options":
        """MoE-GloVe as Alshaikh et al. (2020) print it, with any `changes`."""
        literal = cls(
            target="log",
            biases=True,
            zero_weight=0.0,
            shared=False,
            balanced=False,
            anchored=False,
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

    @classmethod
    def notebook(cls, **changes: Any) -> "Options":
        """MoE-GloVe as the authors' notebook trains it, with any `changes`.

        Unlike the paper's text, it fits every zero cell, starts from K independent fits, and
        weights ε by f. It runs Adagrad over all N·V cells, where this solves the least squares.
        """
        differences = {"zero_weight": 1.0, "independent_starts": True, "weighted_errors": True}
        exact = {"solver": "als", "start_epochs": 1, "expert_epochs": 3}
        return cls.paper(**differences | exact | changes)

    @property
    def _epochs(self) -> int:
        return self.start_epochs + self.rounds * self.expert_epochs
