"""The gate: an MLP from a word's vector to its probability of belonging to each facet."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from embedcore.device_arrays import l2_normalize
from embedcore.errors import require
from facets.moe_glove import GateParams, gate_loss, gate_probabilities
from facets.options import AnyOptions

_FEWEST_BATCHES = 16  # In an epoch, so that a small vocabulary gets enough steps too.
# With no pre-trained vectors: the weight of the vectors from the counts, beside those from word
# order. It is under 1, because word order is what puts "red" near "blue".
_COUNT_WEIGHT = 0.6


def init_gate(key: Array, inputs: int, options: AnyOptions) -> GateParams:
    """Random parameters for `gate_probabilities` and `gate_loss`.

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
    return random_gate(rng, inputs, options)[0]


def random_gate(
    rng: np.random.Generator, inputs: int, options: AnyOptions
) -> tuple[GateParams, Any]:
    """Random parameters and their optimiser's state. Ours are made in NumPy, to save compiling."""

    def layer(rows: int, columns: int) -> dict[str, np.ndarray]:
        kernel = rng.standard_normal((rows, columns), np.float32) * rows**-0.5
        return {"kernel": kernel, "bias": np.zeros(columns, np.float32)}

    if options.gate:
        key, example = jax.random.key(rng.integers(2**31)), np.zeros((1, inputs), np.float32)
        logits, variables = options.gate(options.experts).init_with_output(key, example)
        require(
            logits.shape == (1, options.experts),
            f"A gate maps [words, {inputs}] to logits [words, {options.experts}], but yours maps "
            f"[1, {inputs}] to {list(logits.shape)}.",
        )
        params = jax.device_get(variables["params"])
    else:
        hidden = options.gate_hidden
        params = {"hidden": layer(inputs, hidden), "output": layer(hidden, options.experts)}
    shapes = jax.eval_shape(_optimizer(options).init, params)
    return params, jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), shapes)


def train_gate(
    params: GateParams,
    optimizer_state: Any,
    vectors: Float[Array, "V P"],
    responsibilities: Float[Array, "K V"],
    options: AnyOptions,
    words: Any,
) -> tuple[GateParams, Any, Float[Array, "K V"]]:
    """The gate's M-step, and the new g. Scale a word's responsibilities to change its weight.

    Only so many `words` are real. The rest have no responsibilities.
    """
    spacing = -(-words // options.batch_size)
    batches = (max if isinstance(words, int) else jnp.maximum)(_FEWEST_BATCHES, spacing)
    size = min(options.batch_size, len(vectors))
    module = options.gate and options.gate(len(responsibilities))

    def descend(step: Array, carry: tuple[GateParams, Any]) -> tuple[GateParams, Any]:
        params, optimizer_state = carry
        # Evenly spaced words make a fair sample of a vocabulary in any order.
        rows = step % spacing + spacing * jnp.arange(size)
        batch = responsibilities.at[:, rows].get(mode="fill", fill_value=0)
        gradient = jax.grad(gate_loss)(params, vectors.at[rows].get(mode="clip"), batch, module)
        updates, optimizer_state = _optimizer(options).update(gradient, optimizer_state)
        return optax.apply_updates(params, updates), optimizer_state

    steps = options.gate_epochs * batches
    params, optimizer_state = jax.lax.fori_loop(0, steps, descend, (params, optimizer_state))
    return params, optimizer_state, gate_probabilities(params, vectors, module)


def gate_inputs(
    pretrained: Float[Array, "V P"],
    derived: Float[Array, "V D"],
    is_word: Bool[Array, " V"],
    word_order: Float[Array, "V C"] | None = None,
) -> Float[Array, "V inputs"]:
    """Centred word vectors of one length, from `pretrained` where it has any.

    `derived` comes from a fit of the counts, so it reflects the words that a word occurs with.
    A ridge regression from it fills the zero rows of `pretrained`. With no pre-trained vectors,
    any vectors from `word_order` stand beside it. Spare words get zeros.
    """
    vectors = (
        l2_normalize(l2_normalize(derived) - l2_normalize(derived).sum(axis=0) / is_word.sum())
        * is_word[:, None]
    )
    if word_order is not None and word_order.shape[1]:
        vectors = l2_normalize(jnp.hstack([word_order, _COUNT_WEIGHT * vectors]))
    if pretrained.shape[1]:
        covered = jnp.any(pretrained != 0, axis=1, keepdims=True)
        # Counting one word more keeps a lone covered word from vanishing.
        known = l2_normalize(
            l2_normalize(pretrained) - l2_normalize(pretrained).sum(axis=0) / (covered.sum() + 1)
        )
        seen = vectors * covered
        mapping = jnp.linalg.solve(seen.T @ seen + jnp.eye(seen.shape[1]), seen.T @ known)
        vectors = jnp.where(covered, known, l2_normalize(vectors @ mapping))
    return vectors * vectors.shape[1] ** 0.5


def _optimizer(options: AnyOptions) -> optax.GradientTransformation:
    return optax.adagrad(options.gate_learning_rate, initial_accumulator_value=0)
