"""The equations of MoE-GloVe (Alshaikh et al., COLING 2020), in their plain form."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


class Expert(NamedTuple):
    """One facet's parameters. `experts` is an Expert whose fields have a leading K axis."""

    entity_vectors: Float[Array, "*K N d"]
    word_vectors: Float[Array, "*K V d"]
    entity_biases: Float[Array, "*K N"]
    word_biases: Float[Array, "*K V"]


class Cells(NamedTuple):
    """The non-zero cells: word `words[n]` occurs `counts[n]` times in entity `entities[n]`."""

    entities: Int[Array, " cells"]
    words: Int[Array, " cells"]
    counts: Float[Array, " cells"]


def gather(expert: Expert, entities: Int[Array, " n"], words: Int[Array, " n"]) -> Expert:
    """The rows that `n` cells read."""
    indices = (entities, words, entities, words)
    return Expert(*(jnp.asarray(table)[rows] for table, rows in zip(expert, indices, strict=True)))


def predictions(rows: Expert) -> Float[Array, "*cells"]:
    """e·w + b + c, for rows paired by `gather`."""
    products = jnp.sum(rows.entity_vectors * rows.word_vectors, axis=-1)
    return products + rows.entity_biases + rows.word_biases


def residuals(expert: Expert, cells: Cells) -> Float[Array, " cells"]:
    """r[i,j] = e[i]·w[j] + b[i] + c[j] − log x[i,j]."""
    return predictions(gather(expert, cells.entities, cells.words)) - jnp.log(cells.counts)


def glove_weight(counts: Float[Array, "*cells"]) -> Float[Array, "*cells"]:
    """f(x) = min(1, (x/100)^0.75)."""
    return jnp.minimum(1, (counts / 100) ** 0.75)


def glove_loss(expert: Expert, cells: Cells) -> Float[Array, ""]:
    """Σ f(x)·r² over the non-zero cells."""
    return jnp.sum(glove_weight(cells.counts) * residuals(expert, cells) ** 2)


def expert_errors(experts: Expert, cells: Cells) -> Float[Array, "K V"]:
    """ε[k,j] = Σ_i r[k,i,j]² over the non-zero cells."""

    def errors(expert: Expert) -> Float[Array, " V"]:
        squares = residuals(expert, cells) ** 2
        return jax.ops.segment_sum(squares, cells.words, len(expert.word_biases))

    return jax.vmap(errors)(experts)


def expert_loss(experts: Expert, gate: Float[Array, "K V"], cells: Cells) -> Float[Array, " K"]:
    """Σ_j g[k,j]·ε[k,j]: what expert k minimises in the M-step."""
    return jnp.sum(gate * expert_errors(experts, cells), axis=1)


def e_step(errors: Float[Array, "K V"]) -> Float[Array, "K V"]:
    """S[:,j] = softmax(−ε[:,j]): each expert's responsibility for each word."""
    return jax.nn.softmax(-errors, axis=0)


def cut(single: Expert, count: int) -> Expert:
    """Deals the dimensions of one expert (K = 1) to `count`, which all copy its biases."""

    def deal(vectors: Float[Array, "1 rows D"]) -> Float[Array, "K rows d"]:
        return vectors.reshape(vectors.shape[1], -1, count).transpose(2, 0, 1)

    biases = (single.entity_biases.repeat(count, 0), single.word_biases.repeat(count, 0))
    return Expert(deal(single.entity_vectors), deal(single.word_vectors), *biases)
