"""The equations of MoE-GloVe (Alshaikh et al., COLING 2020), in their plain form.

x[i,j] counts word j in entity i. Expert k has entity vectors e, word vectors w and biases b and c.
The gate g[k,j] is the probability that word j belongs to expert k.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.scipy.special import xlogy
from jaxtyping import Array, Float, Int

CellLoss = Callable[[Array, Array], Array]  # From one cell's prediction and count to its loss.


class Expert(NamedTuple):
    """One facet's parameters. `experts` is an Expert whose fields have a leading K axis."""

    entity_vectors: Float[Array, "*K N d"]
    word_vectors: Float[Array, "*K V d"]
    entity_biases: Float[Array, "*K N"]
    word_biases: Float[Array, "*K V"]


class Cells(NamedTuple):
    """Word `words[n]` occurs `counts[n]` times in entity `entities[n]`. See `Data.cells`."""

    entities: Int[Array, " cells"]
    words: Int[Array, " cells"]
    counts: Float[Array, " cells"]


def init_experts(key: Array, shape: tuple[int, int], count: int, dim: int) -> Expert:
    """`count` experts with small random vectors of `dim` numbers, for counts of `shape` (N, V).

    >>> init_experts(jax.random.key(0), (5, 7), count=2, dim=3).word_vectors.shape
    (2, 7, 3)
    """
    vectors = (
        0.3 * dim**-0.5 * jax.random.normal(own, (count, rows, dim))
        for own, rows in zip(jax.random.split(key), shape, strict=True)
    )
    return Expert(*vectors, *(jnp.zeros((count, rows)) for rows in shape))


def predictions(expert: Expert, cells: Cells) -> Float[Array, " cells"]:
    """e[i]·w[j] + b[i] + c[j]."""
    e, w, b, c = (jnp.asarray(table) for table in expert)
    products = jnp.sum(e[cells.entities] * w[cells.words], axis=-1)
    return products + b[cells.entities] + c[cells.words]


def residual(prediction: Array, count: Array) -> Array:
    """r = prediction − log x. A zero cell counts as x = 1, here and in f."""
    return prediction - jnp.log(jnp.where(count > 0, count, 1))


def squared_residual(prediction: Array, count: Array) -> Array:
    """r², the paper's `cell_loss`."""
    return residual(prediction, count) ** 2


def glove_weight(count: Array) -> Array:
    """f(x) = min(1, (x/100)^0.75)."""
    return jnp.minimum(1, (jnp.where(count > 0, count, 1) / 100) ** 0.75)


def _cell_losses(expert: Expert, cells: Cells, cell_loss: CellLoss | None) -> Array:
    return jax.vmap(cell_loss or squared_residual)(predictions(expert, cells), cells.counts)


def glove_loss(
    expert: Expert, cells: Cells, *, cell_loss: CellLoss | None = None
) -> Float[Array, ""]:
    """GloVe's loss (Pennington et al. 2014): Σ f(x)·r², with f(x) = min(1, (x/100)^0.75).

    Args:
        expert: One expert, with no K axis: [N, d], [V, d], [N] and [V].
        cells: All the non-zero cells, or a batch of them.
        cell_loss: f(prediction, count), in place of r².

    Example:
        >>> expert = Expert(jnp.ones((1, 2)), jnp.ones((1, 2)), jnp.zeros(1), jnp.zeros(1))
        >>> cells = Cells(jnp.array([0]), jnp.array([0]), jnp.array([1.0]))
        >>> round(float(glove_loss(expert, cells)), 3)  # 0.01**0.75 * 2**2
        0.126
    """
    return jnp.sum(glove_weight(cells.counts) * _cell_losses(expert, cells, cell_loss))


def expert_errors(
    experts: Expert, cells: Cells, *, cell_loss: CellLoss | None = None
) -> Float[Array, "K V"]:
    """Each expert's error on each word (Alshaikh et al. 2020): ε[k,j] = Σ_i r[k,i,j]².

    Args:
        experts: With a leading K axis.
        cells: The cells to sum over. In the paper they are the non-zero ones.
        cell_loss: f(prediction, count), in place of r².

    Returns:
        [K, V]

    Example:
        >>> experts = Expert(*map(jnp.ones, [(1, 1, 1), (1, 2, 1), (1, 1), (1, 2)]))
        >>> expert_errors(experts, Cells(jnp.array([0]), jnp.array([1]), jnp.ones(1))).tolist()
        [[0.0, 9.0]]
    """

    def errors(expert: Expert) -> Float[Array, " V"]:
        losses = _cell_losses(expert, cells, cell_loss)
        return jax.ops.segment_sum(losses, cells.words, len(expert.word_biases))

    return jax.vmap(errors)(experts)


def expert_loss(
    experts: Expert, gate: Float[Array, "K V"], cells: Cells, *, cell_loss: CellLoss | None = None
) -> Float[Array, " K"]:
    """What expert k minimises in the M-step of Alshaikh et al. (2020): Σ_j g[k,j]·ε[k,j].

    Args:
        experts: With a leading K axis.
        gate: g [K, V].
        cells: All the non-zero cells, or a batch of them.
        cell_loss: f(prediction, count), in place of r².

    Returns:
        [K]

    Example:
        >>> experts = Expert(*map(jnp.ones, [(2, 1, 1), (2, 1, 1), (2, 1), (2, 1)]))
        >>> cells = Cells(jnp.array([0]), jnp.array([0]), jnp.ones(1))
        >>> expert_loss(experts, jnp.array([[1.0], [0.0]]), cells).tolist()
        [9.0, 0.0]
    """
    return jnp.sum(gate * expert_errors(experts, cells, cell_loss=cell_loss), axis=1)


def mixture_loss(
    experts: Expert, gate: Float[Array, "K V"], cells: Cells, sigma: float = 1.0
) -> Float[Array, ""]:
    """The paper's negative log-likelihood: the cells' mean of −log Σ_k g[k,j]·N(r[k,i,j]; 0, σ²).

    It has a gradient for the experts and for the gate, so any optax optimiser can train both on
    batches of cells, with no EM.

    Args:
        experts: With a leading K axis.
        gate: g [K, V], whose columns sum to 1.
        cells: A batch. It may include sampled zero cells.

    Example:
        >>> experts = Expert(*map(jnp.zeros, [(2, 1, 1), (2, 1, 1), (2, 1), (2, 1)]))
        >>> cells = Cells(jnp.array([0]), jnp.array([0]), jnp.ones(1))
        >>> round(float(mixture_loss(experts, jnp.full((2, 1), 0.5), cells)), 3)  # log(2π)/2
        0.919
    """
    errors = residual(jax.vmap(predictions, (0, None))(experts, cells), cells.counts)
    log_gate = jnp.log(jnp.asarray(gate)[:, cells.words] + 1e-30)
    return -jax.nn.logsumexp(log_gate + jax.scipy.stats.norm.logpdf(errors, 0, sigma), 0).mean()


def free_energy(errors: Float[Array, "K V"], gate: Float[Array, "K V"]) -> Float[Array, ""]:
    """Σ_kj g[k,j]·(ε[k,j] + log g[k,j]): what a round of the paper's EM lowers. Both are [K, V].

    `e_step` gives the g that minimises it, and `m_step` lowers it for a fixed g.

    >>> float(free_energy(jnp.array([[2.0], [5.0]]), jnp.array([[1.0], [0.0]])))
    2.0
    """
    return jnp.sum(gate * errors + xlogy(gate, gate))


def e_step(
    errors: Float[Array, "K V"], gate: Float[Array, "K V"] | None = None
) -> Float[Array, "K V"]:
    """The E-step of Alshaikh et al. (2020): S[:,j] = softmax(−ε[:,j]).

    Args:
        errors: ε [K, V], from `expert_errors`.
        gate: g [K, V]. If given, S ∝ g·exp(−ε): the posterior, with the gate as its prior.

    Returns:
        S [K, V]: each expert's responsibility for each word.

    Example:
        >>> e_step(jnp.array([[0.0, 200.0], [0.0, 0.0]])).tolist()
        [[0.5, 0.0], [0.5, 1.0]]
    """
    return jax.nn.softmax(-errors if gate is None else jnp.log(gate + 1e-30) - errors, axis=0)


def m_step(
    experts: Expert,
    gate: Float[Array, "K V"],
    cells: Cells,
    *,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 10,
) -> Expert:
    """The experts' M-step of Alshaikh et al. (2020): gradient descent on `expert_loss`.

    Args:
        experts: With a leading K axis.
        gate: [K, V]: the gate, or the responsibilities from `e_step`.
        cells: Every step reads them all.
        optimizer: By default the paper's, Adagrad at 0.05.
        steps: How many steps to take.

    Example:
        >>> cells = Cells(jnp.array([0, 1]), jnp.array([0, 1]), jnp.array([4.0, 9.0]))
        >>> before = init_experts(jax.random.key(0), (2, 2), count=2, dim=1)
        >>> gate = e_step(expert_errors(before, cells))
        >>> after = m_step(before, gate, cells)
        >>> bool(expert_loss(after, gate, cells).sum() < expert_loss(before, gate, cells).sum())
        True
    """
    optimizer = optimizer or optax.adagrad(0.05)

    def descend(_: Array, carry: tuple[Expert, optax.OptState]) -> tuple[Expert, optax.OptState]:
        experts, optimizer_state = carry
        gradient = jax.grad(lambda experts: expert_loss(experts, gate, cells).sum())(experts)
        updates, optimizer_state = optimizer.update(gradient, optimizer_state, experts)
        return optax.apply_updates(experts, updates), optimizer_state

    return jax.lax.fori_loop(0, steps, descend, (experts, optimizer.init(experts)))[0]


def cut(single: Expert, count: int) -> Expert:
    """Deals the dimensions of one expert (K = 1) to `count`, which all copy its biases."""

    def deal(vectors: Float[Array, "1 rows D"]) -> Float[Array, "K rows d"]:
        return vectors.reshape(vectors.shape[1], -1, count).transpose(2, 0, 1)

    biases = (single.entity_biases.repeat(count, 0), single.word_biases.repeat(count, 0))
    return Expert(deal(single.entity_vectors), deal(single.word_vectors), *biases)


# MERGED from facets/gate.py


GateParams = dict[str, Any]


class Gate(nn.Module):
    hidden: int
    experts: int

    @nn.compact
    def __call__(self, vectors: Float[Array, "V P"]) -> Float[Array, "V K"]:
        features = nn.relu(nn.Dense(self.hidden, name="hidden")(vectors))
        return nn.Dense(self.experts, name="output")(features)


def gate_logits(
    gate_params: GateParams, vectors: Float[Array, "V P"], module: nn.Module | None = None
) -> Float[Array, "K V"]:
    module = module or Gate(*gate_params["output"]["kernel"].shape)
    return jnp.transpose(jnp.asarray(module.apply({"params": gate_params}, vectors)))


def gate_probabilities(
    gate_params: GateParams, vectors: Float[Array, "V P"], module: nn.Module | None = None
) -> Float[Array, "K V"]:
    """The gate of Alshaikh et al. (2020): g[:,j] = softmax(MLP(vector of word j)).

    Args:
        gate_params: From `init_gate`, or a state's `gate_params`.
        vectors: [V, P], such as a state's `gate_inputs`.
        module: The network, if `Options.gate` replaced the MLP.

    Returns:
        [K, V]: each word's probability of belonging to each facet.

    Example:
        >>> from facets import Options, init_gate
        >>> params = init_gate(jax.random.key(0), 3, Options(experts=2))
        >>> gate_probabilities(params, jnp.zeros((1, 3))).tolist()
        [[0.5], [0.5]]
    """
    return jax.nn.softmax(gate_logits(gate_params, vectors, module), axis=0)


def gate_loss(
    gate_params: GateParams,
    vectors: Float[Array, "V P"],
    responsibilities: Float[Array, "K V"],
    module: nn.Module | None = None,
) -> Float[Array, ""]:
    """The gate's loss, −Σ_j Σ_k S[k,j]·log g[k,j], for `vectors` [V, P] and S [K, V]."""
    logits = gate_logits(gate_params, vectors, module)
    return -jnp.sum(responsibilities * jax.nn.log_softmax(logits, axis=0))
