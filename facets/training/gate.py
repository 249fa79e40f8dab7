"""Trains the gate. The gate itself and its loss are in `facets.moe_glove`.

Begin with `train_gate`, which both methods call. `gate_inputs` prepares the vectors that it reads.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from embedcore.device_arrays import l2_normalize
from facets import moe_glove
from facets.moe_glove import GateParams
from facets.options import AnyOptions

_FEWEST_BATCHES = 16  # An epoch has at least this many, so a small vocabulary gets enough steps.
# With no pre-trained vectors: the weight of the vectors from the counts, beside those from word
# order. It is under 1, because word order is what puts "red" near "blue".
_COUNT_WEIGHT = 0.6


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
    # A Python int keeps the loop's length static, which suits an accelerator.
    maximum = max if isinstance(spacing, int) else jnp.maximum
    steps = options.gate_epochs * maximum(_FEWEST_BATCHES, spacing)

    def descend(
        step: Array, carry: tuple[GateParams, optax.OptState]
    ) -> tuple[GateParams, optax.OptState]:
        params, optimizer_state = carry
        words = step % spacing + spacing * jnp.arange(batch_size)  # Some may be beyond the last.
        targets = responsibilities.at[:, words].get(mode="fill", fill_value=0)
        inputs = vectors.at[words].get(mode="clip")
        gradient = jax.grad(moe_glove.gate_loss)(params, inputs, targets, gate_network)
        updates, optimizer_state = _optimizer(options).update(gradient, optimizer_state)
        return optax.apply_updates(params, updates), optimizer_state

    params, optimizer_state = jax.lax.fori_loop(0, steps, descend, (params, optimizer_state))
    return params, optimizer_state, moe_glove.gate_probabilities(params, vectors, gate_network)


def init_gate_optimizer(params: GateParams, options: AnyOptions) -> optax.OptState:
    """Returns the optimiser's initial state, which is all zeros, with no compiling."""
    shapes = jax.eval_shape(_optimizer(options).init, params)
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), shapes)


def _optimizer(options: AnyOptions) -> optax.GradientTransformation:
    return optax.adagrad(options.gate_learning_rate, initial_accumulator_value=0)


def gate_inputs(
    pretrained: Float[Array | np.ndarray, "V P"],
    derived: Float[Array | np.ndarray, "V D"],
    word_order: Float[Array | np.ndarray, "V O"] | None = None,
    is_real: Bool[Array, " V"] | None = None,
) -> Float[Array, "V inputs"]:
    """Returns the word vectors that the gate reads. They are centred, and all of one length.

    `derived` comes from a fit of the counts, so it reflects the words that a word occurs with. If
    any word has a `pretrained` vector, a ridge regression from `derived` fills in the missing ones.
    If none has, the gate reads `derived` beside any vectors from `word_order`. A word that is only
    padding, where `is_real` is false, gets zeros.
    """
    if is_real is None:
        is_real = jnp.ones(len(derived), bool)
    vectors = _centred_directions(jnp.asarray(derived), is_real.sum()) * is_real[:, None]
    if word_order is not None and word_order.shape[1] > 0:
        vectors = l2_normalize(jnp.hstack([word_order, _COUNT_WEIGHT * vectors]))

    if pretrained.shape[1] > 0:
        is_covered = jnp.any(pretrained != 0, axis=1, keepdims=True)
        # Counting one word more keeps a lone covered word from vanishing when it is centred.
        targets = _centred_directions(jnp.asarray(pretrained), is_covered.sum() + 1)
        features = vectors * is_covered
        gram = features.T @ features + jnp.eye(features.shape[1])
        weights = jnp.linalg.solve(gram, features.T @ targets)
        vectors = jnp.where(is_covered, targets, l2_normalize(vectors @ weights))
    return vectors * vectors.shape[1] ** 0.5  # So that the mean squared entry is 1.


def _centred_directions(vectors: Float[Array, "V D"], count: Array) -> Float[Array, "V D"]:
    """Returns each vector's direction from the mean of the `count` non-zero directions."""
    directions = l2_normalize(vectors)
    return l2_normalize(directions - directions.sum(axis=0) / count)
