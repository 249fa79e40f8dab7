"""The training state, and one Adagrad step on a batch of runs."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from embedcore.adagrad import update_rows
from embedcore.corpus import Corpus
from embedcore.errors import require
from mixtures.bounds import Mixture
from mixtures.kernel.window import run_loss, window_weights
from mixtures.options import Options
from mixtures.training.sampling import (
    RUN,
    Batch,
)


class State(NamedTuple):
    params: Mixture  # With a leading word axis.
    contexts: Mixture | None  # None if words serve as their own contexts.
    accumulators: tuple[Mixture, Mixture | None]  # Adagrad's, for those two.
    key: Array  # Raw key data, from which every batch follows.
    chunks: Array  # How many have been trained on: the position in the data.


class Info(NamedTuple):
    loss: Array  # Summed over the batch.
    weight: Array  # The total weight of its pairs: loss / weight is the mean.
    pairs: Array


def init(key: Array, data: Corpus, options: Options) -> State:
    """Equal weights, equal variances, and means from U(±initial_scale·√(3/D))."""
    require(len(data.words) > 1, "The vocabulary has one word. Give more text or lower min_count.")
    require(
        len(data.ends) < len(data.tokens),
        "No document has two words, so no word has a context. Is the text one word a line?",
    )
    words_key, contexts_key, data_key = jax.random.split(key, 3)
    limit = options.initial_scale * math.sqrt(3 / options.dim)
    variances = options.dim if options.covariance == "diagonal" else 1

    def table(key: Array, components: int) -> Mixture:
        shape = (len(data.words), components)
        return Mixture(
            jnp.zeros(shape, jnp.float32),
            jax.random.uniform(key, (*shape, options.dim), jnp.float32, -limit, limit),
            jnp.full((*shape, variances), math.log(options.initial_variance), jnp.float32),
        )

    params = table(words_key, options.components)
    contexts = table(contexts_key, 1) if options.separate_contexts else None
    accumulators = jax.tree.map(
        lambda field: jnp.full_like(field, options.initial_accumulator), (params, contexts)
    )
    key_data = jax.random.key_data(data_key)
    return State(params, contexts, accumulators, key_data, jnp.zeros((), jnp.int32))


def step(
    state: State,
    batch: Batch,
    options: Options,
    *,
    rate_scale: float | Array = 1.0,
    axis_name: str | None = None,
) -> tuple[State, Info]:
    """One Adagrad step on the rows that `batch` touches. Jit it, and donate `state`.

    Under `shard_map`, `axis_name` is the axis that splits the runs. Each device then applies
    every device's row gradients to its own copy of the tables.
    """
    weights = jax.vmap(functools.partial(window_weights, options=options))(
        batch.documents, batch.reach
    )
    other_ids = jnp.hstack([batch.tokens, batch.negatives])
    trained = np.s_[:, options.window : options.window + RUN]
    is_tied = state.contexts is None
    tables = (state.params, state.contexts)
    ids = (other_ids, None) if is_tied else (other_ids[trained], other_ids)

    def batch_loss(rows: tuple[Mixture, Mixture]) -> Array:
        words, others = rows
        if is_tied:
            words, others = jax.tree.map(lambda field: field[trained], words), words
        return jax.vmap(functools.partial(run_loss, options=options))(words, others, weights).sum()

    loss, gradients = jax.value_and_grad(batch_loss)(tuple(map(_gather, tables, ids)))
    ids, gradients = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), (ids, gradients))
    if axis_name is not None:
        ids, gradients = jax.lax.all_gather((ids, gradients), axis_name, tiled=True)

    update = functools.partial(_update, rate=options.learning_rate * rate_scale, options=options)
    (params, contexts), accumulators = zip(
        *map(update, tables, state.accumulators, ids, gradients), strict=True
    )
    state = state._replace(params=params, contexts=contexts, accumulators=accumulators)
    return state, Info(loss, weights.sum(), jnp.count_nonzero(weights))


def _gather(table: Mixture | None, ids: Array | None) -> Mixture | None:
    return jax.tree.map(lambda field: jnp.asarray(field).at[ids].get(mode="clip"), table)


def _update(
    table: Mixture | None,
    accumulators: Mixture,
    ids: Array,
    gradients: Mixture,
    rate: float | Array,
    options: Options,
) -> tuple[Mixture | None, Mixture | None]:
    if table is None:
        return None, None
    rates = Mixture(logits=rate, means=rate, log_variances=rate * options.variance_rate)
    fields = zip(table, accumulators, gradients, rates, strict=True)
    updated = [update_rows(field, sums, ids, gradient, r) for field, sums, gradient, r in fields]
    table, accumulators = (Mixture(*each) for each in zip(*updated, strict=True))
    limits = math.log(options.min_variance), math.log(options.max_variance)
    bounded = table.log_variances.at[ids].set(jnp.clip(table.log_variances[ids], *limits))
    return table._replace(log_variances=bounded), accumulators
