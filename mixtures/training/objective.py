"""What training lowers: the loss of every pair of a word and a context, in runs of tokens.

`run_loss` defines it by the plain equations. The kernel stands in for it, but only while the two
agree: change an equation, and the plain one trains.
"""

import dataclasses
import functools
from concurrent.futures import ThreadPoolExecutor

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
    elif options.loss == "softmax":
        losses = energies.softmax_loss(words, contexts, negatives, energy=energy)
    else:
        true, false = (
            energies.log_energy(words, x, energy=energy) for x in (contexts, each_negative)
        )
        losses = jax.vmap(jax.vmap(options.loss), (0, None))(true, false.T)  # type: ignore[arg-type]
        require(losses.shape == true.shape, "A loss returns one number for a pair, not an array.")
    return jnp.sum(weights * losses)


def summed_loss(words: Mixture, others: Mixture, weights: Array, options: Options) -> Array:
    """Over a batch of runs."""
    is_named = options.energy in ENERGY_NAMES and not callable(options.loss)
    shapes = tuple(tuple(field.shape[2:] for field in each) for each in (words, others))
    # Another thread is outside the trace that this is called in, and so can compute numbers.
    with ThreadPoolExecutor(1) as thread:
        if is_named and thread.submit(kernel_agrees, shapes, options).result():
            return window.summed_loss(words, others, weights, options)
    return jax.vmap(functools.partial(run_loss, options=options))(words, others, weights).sum()


def kernel_agrees(shapes: tuple, options: Options) -> bool:
    """On a short run of random mixtures, near and far, which have the fields' `shapes`."""
    options, rng = dataclasses.replace(options, window=2), np.random.default_rng(0)
    scales = np.float32([0.03, 0.1, 0.3, 1])

    def mixtures(count: int, own: tuple) -> Mixture:
        noise = (rng.standard_normal((*shape[::-1], count, 4), np.float32) for shape in own)
        return Mixture(*((each * scales).T for each in noise))

    words, others = mixtures(4, shapes[0]), mixtures(16, shapes[1])
    distances = np.abs(np.arange(8)[:, None] - 2 - np.arange(4))
    weights = np.float32((distances > 0) & (distances <= 2))

    @jax.jit
    def both(words: Mixture, others: Mixture, weights: Array) -> tuple[Array, Array]:
        plain = jax.vmap(functools.partial(run_loss, options=options))(words, others, weights)
        return plain.sum(), window.summed_loss(words, others, weights, options)

    plain, fast = both(words, others, weights / scales[:, None, None] ** 2)
    return bool(np.isclose(plain, fast, rtol=1e-4))
