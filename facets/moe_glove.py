"""The equations of MoE-GloVe (Alshaikh et al., COLING 2020), in the paper's order.

x[i,j] counts word j in the description of entity i, and a "cell" is one entry of x. Each expert k
is a small GloVe model, with entity vectors e, word vectors w, and biases b and c.

    GloVe     r[k,i,j] = e[k,i]·w[k,j] + b[k,i] + c[k,j] − log x[i,j]   residual, glove_loss
    mixture   Π_ij Σ_k g[k,j]·N(r[k,i,j]; 0, σ²)                        mixture_loss
    gate      g[:,j] = softmax(MLP(vector of word j))                   gate_probabilities
    E-step    ε[k,j] = Σ_i r[k,i,j]²,  S[:,j] = softmax(−ε[:,j])        expert_errors, e_step
    M-step    the gate minimises −Σ_kj S[k,j]·log g[k,j]                gate_loss, train_gate
              expert k minimises Σ_j g[k,j]·ε[k,j]                      expert_loss, m_step

`training/paper_loop.py` runs these steps in turn, but trains the experts on `expert_loss` with its
own solvers. It never calls `m_step` or `mixture_loss`, which are only for users' own loops.

An argument called `gate` is the table g. The network that computes g is `Gate`.

Shapes: N entities; V words, with pre-trained vectors of P numbers; K experts of d dimensions.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.scipy.special import xlogy
from jaxtyping import Array, Float, Int

from embedcore.device_arrays import bounded_loop, segment_sum
from embedcore.errors import require
from facets.options import AnyOptions

CellLoss = Callable[[Array, Array], Array]  # From one cell's prediction and count to its loss.
GateParams = dict[str, Any]  # The parameters of a flax module.


class Expert(NamedTuple):
    """One facet's parameters. A variable called `experts` holds all K, along a leading axis."""

    entity_vectors: Float[Array, "*K N d"]  # e
    word_vectors: Float[Array, "*K V d"]  # w
    entity_biases: Float[Array, "*K N"]  # b
    word_biases: Float[Array, "*K V"]  # c


class Cells(NamedTuple):
    """Some cells of x: word `words[n]` occurs `counts[n]` times in entity `entities[n]`."""

    entities: Int[Array, " cells"]
    words: Int[Array, " cells"]
    counts: Float[Array, " cells"]


# The GloVe model and its loss


def predictions(expert: Expert, cells: Cells) -> Float[Array, " cells"]:
    """Returns GloVe's prediction of log x for each cell: e[i]·w[j] + b[i] + c[j]."""
    e = jnp.asarray(expert.entity_vectors)[cells.entities]
    w = jnp.asarray(expert.word_vectors)[cells.words]
    b = jnp.asarray(expert.entity_biases)[cells.entities]
    c = jnp.asarray(expert.word_biases)[cells.words]
    return jnp.sum(e * w, axis=-1) + b + c


def residual(prediction: Array, count: Array) -> Array:
    """Returns r = prediction − log x. A zero cell has the target 0, as in the paper's negatives."""
    return prediction - jnp.log(jnp.where(count > 0, count, 1))


def squared_residual(prediction: Array, count: Array) -> Array:
    """Returns r², the paper's loss for one cell. A user's `cell_loss` replaces this function."""
    return residual(prediction, count) ** 2


def glove_weight(count: Array) -> Array:
    """Returns GloVe's weight f(x) = min(1, (x/100)^0.75). A zero cell has the weight of x = 1.

    The paper prints f without the cap at 1, but GloVe and the authors' code have it.
    """
    return jnp.minimum(1, (jnp.where(count > 0, count, 1) / 100) ** 0.75)


def glove_loss(
    expert: Expert, cells: Cells, *, cell_loss: CellLoss | None = None
) -> Float[Array, ""]:
    """Returns GloVe's loss, Σ f(x)·r² (Pennington et al. 2014). The paper's EM starts from GloVe.

    Args:
        expert: One expert, with no K axis: [N, d], [V, d], [N] and [V].
        cells: All the non-zero cells, as from `Data.cells`, or a batch of them.
        cell_loss: cell_loss(prediction, count), in place of r².

    Example:
        >>> expert = Expert(jnp.ones((1, 2)), jnp.ones((1, 2)), jnp.zeros(1), jnp.zeros(1))
        >>> cells = Cells(jnp.array([0]), jnp.array([0]), jnp.array([1.0]))
        >>> round(float(glove_loss(expert, cells)), 3)  # 0.01**0.75 * 2**2
        0.126
    """
    return jnp.sum(glove_weight(cells.counts) * _cell_losses(expert, cells, cell_loss))


def _cell_losses(
    expert: Expert, cells: Cells, cell_loss: CellLoss | None
) -> Float[Array, " cells"]:
    return jax.vmap(cell_loss or squared_residual)(predictions(expert, cells), cells.counts)


# The mixture of experts


def mixture_loss(
    experts: Expert, gate: Float[Array, "K V"], cells: Cells, sigma: float = 1.0
) -> Float[Array, ""]:
    """Returns the paper's negative log-likelihood: the mean of −log Σ_k g[k,j]·N(r[k,i,j]; 0, σ²).

    It is for your own loop, since the paper and our presets train by EM. It has a gradient for the
    experts and for the gate, so any optax optimiser can train both on batches of cells.

    Args:
        experts: With a leading K axis.
        gate: g [K, V], whose columns sum to 1.
        cells: A batch. It may include sampled zero cells.
        sigma: σ, the standard deviation of a residual.

    Example:
        >>> experts = Expert(*map(jnp.zeros, [(2, 1, 1), (2, 1, 1), (2, 1), (2, 1)]))
        >>> cells = Cells(jnp.array([0]), jnp.array([0]), jnp.ones(1))
        >>> round(float(mixture_loss(experts, jnp.full((2, 1), 0.5), cells)), 3)  # log(2π)/2
        0.919
    """
    predicted = jax.vmap(predictions, in_axes=(0, None))(experts, cells)  # [K, cells]
    log_densities = jax.scipy.stats.norm.logpdf(residual(predicted, cells.counts), scale=sigma)
    log_gate = jnp.log(jnp.asarray(gate)[:, cells.words] + 1e-30)
    return -jax.nn.logsumexp(log_gate + log_densities, axis=0).mean()


# The gate


class Gate(nn.Module):
    """The gate's MLP, with one hidden layer of ReLUs as in the authors' notebook."""

    hidden: int
    experts: int

    @nn.compact
    def __call__(self, vectors: Float[Array, "V P"]) -> Float[Array, "V K"]:
        features = nn.relu(nn.Dense(self.hidden, name="hidden")(vectors))
        return nn.Dense(self.experts, name="output")(features)


def gate_probabilities(
    gate_params: GateParams, vectors: Float[Array, "V P"], module: nn.Module | None = None
) -> Float[Array, "K V"]:
    """Returns the paper's gate, g[:,j] = softmax(MLP(vector of word j)).

    Args:
        gate_params: From `init_gate`, or a state's `gate_params`.
        vectors: [V, P], such as a state's `gate_inputs`.
        module: The network, if `Options.gate` replaced the MLP.

    Returns:
        g [K, V]: each word's probability of belonging to each facet.

    Example:
        >>> from facets import Options
        >>> params = init_gate(jax.random.key(0), 3, Options(experts=2))
        >>> gate_probabilities(params, jnp.zeros((1, 3))).tolist()
        [[0.5], [0.5]]
    """
    return jax.nn.softmax(_gate_logits(gate_params, vectors, module), axis=0)


def _gate_logits(
    gate_params: GateParams, vectors: Float[Array, "V P"], gate_network: nn.Module | None
) -> Float[Array, "K V"]:
    if gate_network is None:
        hidden, experts = gate_params["output"]["kernel"].shape
        gate_network = Gate(hidden=hidden, experts=experts)
    return jnp.asarray(gate_network.apply({"params": gate_params}, vectors)).T


# The E-step


def expert_errors(
    experts: Expert, cells: Cells, *, cell_loss: CellLoss | None = None
) -> Float[Array, "K V"]:
    """Returns each expert's error on each word, for the paper's E-step: ε[k,j] = Σ_i r[k,i,j]².

    Args:
        experts: With a leading K axis.
        cells: The cells to sum over. In the paper they are the non-zero ones.
        cell_loss: cell_loss(prediction, count), in place of r².

    Example:
        >>> experts = Expert(*map(jnp.ones, [(1, 1, 1), (1, 2, 1), (1, 1), (1, 2)]))
        >>> expert_errors(experts, Cells(jnp.array([0]), jnp.array([1]), jnp.ones(1))).tolist()
        [[0.0, 9.0]]
    """

    def errors_of_one_expert(expert: Expert) -> Float[Array, " V"]:
        losses = _cell_losses(expert, cells, cell_loss)
        return segment_sum(losses, cells.words, len(expert.word_biases))

    return jax.vmap(errors_of_one_expert)(experts)


def e_step(
    errors: Float[Array, "K V"], gate: Float[Array, "K V"] | None = None
) -> Float[Array, "K V"]:
    """Takes the paper's E-step: S[:,j] = softmax(−ε[:,j]).

    Args:
        errors: ε [K, V], from `expert_errors`.
        gate: g [K, V], which the paper's E-step does not read. With it, S ∝ g·exp(−ε): the
            posterior that has the gate as its prior.

    Returns:
        S [K, V]: each expert's responsibility for each word.

    Example:
        >>> e_step(jnp.array([[0.0, 200.0], [0.0, 0.0]])).tolist()
        [[0.5, 0.0], [0.5, 1.0]]
    """
    if gate is None:
        return jax.nn.softmax(-errors, axis=0)
    return jax.nn.softmax(jnp.log(gate + 1e-30) - errors, axis=0)


# The M-step


def gate_loss(
    gate_params: GateParams,
    vectors: Float[Array, "V P"],
    responsibilities: Float[Array, "K V"],
    module: nn.Module | None = None,
) -> Float[Array, ""]:
    """Returns what the gate minimises in the paper's M-step: −Σ_j Σ_k S[k,j]·log g[k,j].

    `responsibilities` is S [K, V]. The other arguments are those of `gate_probabilities`.
    """
    log_gate = jax.nn.log_softmax(_gate_logits(gate_params, vectors, module), axis=0)
    return -jnp.sum(responsibilities * log_gate)


_FEWEST_BATCHES = 16  # An epoch has at least this many, so a small vocabulary gets enough steps.


def train_gate(
    params: GateParams,
    optimizer_state: optax.OptState,
    vectors: Float[Array, "V P"],
    responsibilities: Float[Array, "K V"],
    word_count: int | Array,
    options: AnyOptions,
) -> tuple[GateParams, optax.OptState, Float[Array, "K V"]]:
    """Takes the gate's M-step, and returns the new parameters, the optimiser's state and g.

    A word's weight in the loss is the sum of its responsibilities. Only the first `word_count`
    words are real, and the padding after them must have no responsibilities.
    """
    gate_network = None if options.gate is None else options.gate(len(responsibilities))
    batch_size = min(options.batch_size, len(vectors))
    # A batch takes evenly spaced words, which are a fair sample of a vocabulary in any order.
    spacing = (word_count + options.batch_size - 1) // options.batch_size
    maximum = max if isinstance(spacing, int) else jnp.maximum
    steps = options.gate_epochs * maximum(_FEWEST_BATCHES, spacing)
    most_steps = options.gate_epochs * max(_FEWEST_BATCHES, math.ceil(len(vectors) / batch_size))

    def descend(
        step: Array, carry: tuple[GateParams, optax.OptState]
    ) -> tuple[GateParams, optax.OptState]:
        params, optimizer_state = carry
        words = step % spacing + spacing * jnp.arange(batch_size)  # Some may be beyond the last.
        targets = responsibilities.at[:, words].get(mode="fill", fill_value=0)
        inputs = vectors.at[words].get(mode="clip")
        gradient = jax.grad(gate_loss)(params, inputs, targets, gate_network)
        updates, optimizer_state = _gate_optimizer(options).update(gradient, optimizer_state)
        return optax.apply_updates(params, updates), optimizer_state

    params, optimizer_state = bounded_loop(steps, most_steps, descend, (params, optimizer_state))
    return params, optimizer_state, gate_probabilities(params, vectors, gate_network)


def expert_loss(
    experts: Expert, gate: Float[Array, "K V"], cells: Cells, *, cell_loss: CellLoss | None = None
) -> Float[Array, " K"]:
    """Returns what each expert k minimises in the paper's M-step: Σ_j g[k,j]·ε[k,j], with no f.

    Args:
        experts: With a leading K axis.
        gate: g [K, V].
        cells: All the non-zero cells, or a batch of them.
        cell_loss: cell_loss(prediction, count), in place of r².

    Example:
        >>> experts = Expert(*map(jnp.ones, [(2, 1, 1), (2, 1, 1), (2, 1), (2, 1)]))
        >>> cells = Cells(jnp.array([0]), jnp.array([0]), jnp.ones(1))
        >>> expert_loss(experts, jnp.array([[1.0], [0.0]]), cells).tolist()
        [9.0, 0.0]
    """
    return jnp.sum(gate * expert_errors(experts, cells, cell_loss=cell_loss), axis=1)


def m_step(
    experts: Expert,
    gate: Float[Array, "K V"],
    cells: Cells,
    *,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 10,
) -> Expert:
    """Takes the experts' M-step, by gradient descent on `expert_loss`. It is for your own loop.

    Every step here reads all of `cells`, whereas the paper trains on minibatches.

    Args:
        experts: With a leading K axis.
        gate: [K, V]: the gate, or the responsibilities from `e_step`.
        cells: The non-zero cells.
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

    def total_loss(experts: Expert) -> Float[Array, ""]:
        return expert_loss(experts, gate, cells).sum()

    def descend(_: Array, carry: tuple[Expert, optax.OptState]) -> tuple[Expert, optax.OptState]:
        experts, optimizer_state = carry
        gradient = jax.grad(total_loss)(experts)
        updates, optimizer_state = optimizer.update(gradient, optimizer_state, experts)
        return optax.apply_updates(experts, updates), optimizer_state

    trained, _ = jax.lax.fori_loop(0, steps, descend, (experts, optimizer.init(experts)))
    return trained


def free_energy(errors: Float[Array, "K V"], gate: Float[Array, "K V"]) -> Float[Array, ""]:
    """Returns Σ_kj g[k,j]·(ε[k,j] + log g[k,j]), our measure of what a round of EM lowers.

    `e_step` gives the g that minimises it, and `m_step` lowers it for a fixed g.

    >>> float(free_energy(jnp.array([[2.0], [5.0]]), jnp.array([[1.0], [0.0]])))
    2.0
    """
    return jnp.sum(gate * errors + xlogy(gate, gate))


# Initial parameters

INITIAL_LENGTH = 0.3  # A random entity vector or word vector has about this length.


def init_experts(key: Array, shape: tuple[int, int], count: int, dim: int) -> Expert:
    """Returns `count` experts with small random vectors of `dim` numbers, for x of `shape` (N, V).

    >>> init_experts(jax.random.key(0), (5, 7), count=2, dim=3).word_vectors.shape
    (2, 7, 3)
    """
    entity_count, word_count = shape
    entity_key, word_key = jax.random.split(key)
    scale = INITIAL_LENGTH * dim**-0.5
    return Expert(
        entity_vectors=scale * jax.random.normal(entity_key, (count, entity_count, dim)),
        word_vectors=scale * jax.random.normal(word_key, (count, word_count, dim)),
        entity_biases=jnp.zeros((count, entity_count)),
        word_biases=jnp.zeros((count, word_count)),
    )


def split_into_experts(glove: Expert, count: int) -> Expert:
    """Divides the dimensions of one GloVe fit (K = 1) among `count` experts, which copy its biases.

    The paper starts EM from "a standard GloVe" without saying how. Identical copies of the fit
    would stay identical, so expert k takes the dimensions k, k + K, k + 2K and so on.
    """

    def divide(vectors: Float[Array, "1 rows D"]) -> Float[Array, "K rows d"]:
        return vectors.reshape(vectors.shape[1], -1, count).transpose(2, 0, 1)

    return Expert(
        entity_vectors=divide(glove.entity_vectors),
        word_vectors=divide(glove.word_vectors),
        entity_biases=glove.entity_biases.repeat(count, axis=0),
        word_biases=glove.word_biases.repeat(count, axis=0),
    )


def init_gate(key: Array, inputs: int, options: AnyOptions) -> GateParams:
    """Returns random parameters for `gate_probabilities` and `gate_loss`.

    Args:
        key: A JAX random key.
        inputs: P, the length of a word's vector.
        options: Its `experts` and `gate_hidden` give the sizes, or its `gate` the network.

    Example:
        >>> from facets import Options
        >>> params = init_gate(jax.random.key(0), 50, Options.paper(experts=4))
        >>> gate_probabilities(params, jnp.ones((7, 50))).shape
        (4, 7)
    """
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    return random_gate_params(rng, inputs, options)


def random_gate_params(rng: np.random.Generator, inputs: int, options: AnyOptions) -> GateParams:
    """Does the work of `init_gate`. The MLP's parameters are drawn in NumPy, to save compiling."""

    def dense_layer(fan_in: int, fan_out: int) -> dict[str, np.ndarray]:
        kernel = rng.standard_normal((fan_in, fan_out), np.float32) * fan_in**-0.5
        return {"kernel": kernel, "bias": np.zeros(fan_out, np.float32)}

    if options.gate is None:
        return {
            "hidden": dense_layer(inputs, options.gate_hidden),
            "output": dense_layer(options.gate_hidden, options.experts),
        }

    key = jax.random.key(rng.integers(2**31))
    one_word = np.zeros((1, inputs), np.float32)
    logits, variables = options.gate(options.experts).init_with_output(key, one_word)
    require(
        logits.shape == (1, options.experts),
        f"A gate maps [words, {inputs}] to logits [words, {options.experts}], but yours maps "
        f"[1, {inputs}] to {list(logits.shape)}.",
    )
    return jax.device_get(variables["params"])


def init_gate_optimizer(params: GateParams, options: AnyOptions) -> optax.OptState:
    """Returns the optimiser's initial state, which is all zeros, with no compiling."""
    shapes = jax.eval_shape(_gate_optimizer(options).init, params)
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), shapes)


def _gate_optimizer(options: AnyOptions) -> optax.GradientTransformation:
    return optax.adagrad(options.gate_learning_rate, initial_accumulator_value=0)
