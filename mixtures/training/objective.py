"""What training lowers: the loss of every pair of a word and a context, in runs of tokens.

`run_loss` defines it by the plain equations. The kernel stands in for it, but only while the two
agree: change an equation, and the plain one trains.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from embedcore.errors import require
from mixtures import energies
from mixtures.bounds import Mixture
from mixtures.kernel import window
from mixtures.options import ENERGY_NAMES, Options
from mixtures.training.sampling import NO_DOCUMENT

Weights = Float[Array, "tokens words"]
_PROBES: dict[str, Any] = {}  # Compiled, by their text, which a changed equation changes.


def window_weights(
    documents: Int[Array, " tokens"], reach: Int[Array, " words"], options: Options
) -> Weights:
    """The weight of each (context, word) pair of a run: 0 outside the window or the document."""
    size, own = options.window, documents[options.window : -options.window]
    distance = jnp.abs(jnp.arange(len(documents))[:, None] - size - jnp.arange(len(reach)))
    paired = (distance > 0) & (distance <= reach) & (documents[:, None] == own)
    paired &= own != NO_DOCUMENT
    if options.window_shape == "dynamic":
        return paired.astype(jnp.float32)
    return jnp.where(paired, (size + 1 - distance) / size, 0)


def run_loss(words: Mixture, others: Mixture, weights: Weights, options: Options) -> Array:
    """The summed loss of one run. `others` holds the run's tokens, then its negatives."""
    tokens, energy = len(weights), options.energy
    contexts = jax.tree.map(lambda field: field[:tokens, None], others)
    negatives = jax.tree.map(lambda field: field[tokens:], others)
    each_negative = jax.tree.map(lambda field: field[:, None], negatives)
    if options.loss == "max_margin":  # Each context's place has a negative of its own.
        margin = options.margin
        losses = energies.max_margin_loss(
            words, contexts, each_negative, margin=margin, energy=energy
        )
    elif isinstance(options.loss, str):
        losses = energies.softmax_loss(words, contexts, negatives, energy=energy)
    else:
        true, false = (
            energies.log_energy(words, x, energy=energy) for x in (contexts, each_negative)
        )
        losses = jax.vmap(jax.vmap(options.loss), (0, None))(true, false.T)
        require(losses.shape == true.shape, "A loss returns one number for a pair, not an array.")
    return jnp.sum(weights * losses)


def summed_loss(words: Mixture, others: Mixture, weights: Array, options: Options) -> Array:
    """Over a batch of runs."""
    is_known = options.energy in ENERGY_NAMES and not callable(options.loss)
    is_known &= all(field.dtype == np.float32 for field in (*words, *others))
    shapes = tuple(tuple(field.shape[2:] for field in each) for each in (words, others))
    # Another thread is outside the trace that this is called in, and so can compute numbers.
    with ThreadPoolExecutor(1) as thread:
        if is_known and thread.submit(kernel_agrees, shapes, options).result():
            return window.summed_loss(words, others, weights, options)
    return _plain_loss(words, others, weights, options)


def _plain_loss(words: Mixture, others: Mixture, weights: Array, options: Options) -> Array:
    return jax.vmap(functools.partial(run_loss, options=options))(words, others, weights).sum()


def kernel_agrees(shapes: tuple, options: Options) -> bool:
    """In value and gradient, on short runs of random mixtures that have the fields' `shapes`.

    The runs go from near to far apart, about the first variance. Few dimensions compile quickly.
    """
    options, rng = dataclasses.replace(options, window=1), np.random.default_rng(0)
    scales = np.array([0.1, 0.3, 1, 2], np.float32)

    def mixtures(count: int, own: tuple) -> Mixture:
        sizes = ((*(min(size, 8) for size in shape[::-1]), count, 4) for shape in own)
        logits, means, logs = ((rng.standard_normal(n, np.float32) * scales).T for n in sizes)
        variance = options.initial_variance
        return Mixture(logits, means * math.sqrt(variance), logs / 2 + math.log(variance))

    inputs = mixtures(4, shapes[0]), mixtures(12, shapes[1])
    is_paired = np.abs(np.arange(6)[:, None] - 1 - np.arange(4)) == 1
    weights = is_paired / scales[:, None, None] ** 2

    def measure(loss: Callable[..., Array]) -> tuple[np.ndarray, np.ndarray]:
        differentiated = jax.value_and_grad(lambda inputs: loss(*inputs, weights, options))
        lowered = jax.jit(differentiated).lower(inputs)
        if (program := lowered.as_text()) not in _PROBES:
            _PROBES[program] = compile_quickly(lowered)
        value, *slopes = jax.device_get(jax.tree.leaves(_PROBES[program](inputs)))
        return value, np.concatenate(slopes, axis=None)

    (plain, a), (fast, b) = measure(_plain_loss), measure(window.summed_loss)
    return bool(np.isclose(plain, fast, 1e-4) and np.allclose(a, b, 0, 1e-3 * np.abs(a).max()))


def compile_quickly(lowered: jax.stages.Lowered) -> jax.stages.Compiled:
    """For a program that runs once. Where XLA has its older emitters, they take less time."""
    unoptimised: dict[str, Any] = {"xla_backend_optimization_level": 0}
    try:
        return lowered.compile(unoptimised | {"xla_cpu_use_fusion_emitters": False})
    except jax.errors.JaxRuntimeError:
        return lowered.compile(unoptimised)
