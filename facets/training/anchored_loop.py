"""Runs our default method: it holds the state of a fit, and calls the equations in turn.

The equations are in `facets.anchored`, which also defines context, anchors and rivals. Begin with
`phases`. After the initial fit, `begin_em` fixes those three things, `em_round` lowers the
objective, and `finish` turns the experts into facets. A "named" facet is a seeded or taught one.

Shapes are as in `facets.anchored`. An entity's own embedding, if it has one, is cut to E numbers.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import ArrayLike

from embedcore.device_arrays import REPLICATED, l2_normalize, principal_axes, to_devices
from embedcore.errors import require
from facets import anchored, counts
from facets.anchored import (
    Anchors,
    EntityMask,
    EntityTable,
    InitialFit,
    Predictor,
    Vocabulary,
    WordTable,
)
from facets.data import Data
from facets.fast.sparse_matmul import Matrix
from facets.moe_glove import GateParams, init_gate_optimizer, random_gate_params, train_gate
from facets.options import Options
from facets.query.fold_in import EXPERT_SOFTNESS
from facets.training import (
    Phase,
    add_context,
    discovery,
    families,
    host_array,
    host_zeros,
    supervision,
    warm_start,
)
from facets.training.families import Families
from facets.training.finish import Fitted
from facets.training.supervision import Supervision
from facets.training.word_vectors import gate_inputs, word_order_inputs


class Constants(NamedTuple):
    """What `begin_em` sets, and EM leaves alone. The field names are keys of stored checkpoints."""

    entity_map: Float[Array, "D D"]  # From the initial fit to the context that words alone give.
    joining: Float[Array, "D+E D"]  # From that, beside the entity's embedding, to its context.
    context: Predictor  # The context predictor: it predicts a facet from the entities' contexts.
    anchors: Anchors
    estimates: EntityTable  # What the entities' embeddings add to their sums. It may have no rows.
    rivals: Predictor  # Predicts a facet from its rivals.
    rival_words: WordTable  # The word vectors whose sums are the features of `rivals`.
    # s in e = r / √(|r|² + s). A residual far shorter than √s gives a position near the centre.
    softness: Float[Array, " K"]


class State(NamedTuple):
    """All that the default method learns. The field names are keys of stored checkpoints."""

    epoch: Int[Array, ""]  # The finished epochs of the initial fit, plus the finished EM rounds.
    start: InitialFit  # The initial fit. It is not the warm start, which is `Data.start`.
    constants: Constants
    centroids: WordTable  # m
    responsibilities: Float[Array, "K V"]  # S
    sums: EntityTable  # u, which follows from the three fields above.
    gate: Float[Array, "K V"]  # g, the probabilities that the gate network gave.
    gate_params: GateParams  # The gate network's parameters.
    gate_optimizer: optax.OptState
    gate_inputs: Float[Array, "V P"]  # The word vectors that the gate reads.
    change: Float[Array, ""]  # The share of the words, by weight, that the last round reassigned.
    fingerprint: Float[Array, " 4"]  # Identifies the counts, so that other data is refused.


class Batch(NamedTuple):
    """The data, on the devices. An entity or word that is only padding has zeros throughout."""

    targets: Matrix  # t
    has_words: EntityMask
    described: EntityMask  # 1 for an entity that has words or an embedding.
    embeddings: Float[Array, "N E"]  # E is 0 if the entities have none.
    mass: Float[Array, " V"]  # Σ_i t[i,j]²
    word_totals: Float[Array, " V"]  # n: Σ_i t[i,j], plus a pseudo-count.
    frequency: Float[Array, " V"]  # The number of entities that contain each word.
    costs: Float[Array, "K V"]  # A word joins a facet if its |m|² there is above its cost.
    pretrained: Float[Array, "V P"]  # P is 0 if no word has a pre-trained vector.
    word_order_vectors: Float[Array, "V O"]  # From `word_order_inputs`.
    inertia: Float[Array, ""]  # For the initial fit. It is 0 except in a warm start.
    # Only `begin_em` reads these two, and the other stages get None.
    supervision: Supervision | None
    families: Families | None  # It is None too if there is no facet to discover.


def phases(epoch: int | Array, options: Options) -> list[Phase]:
    """Lists the kinds of epoch. The first that is due after `epoch` finished epochs runs next."""
    last_initial_epoch = options.start_epochs - 1
    return [
        Phase(is_due=epoch < last_initial_epoch, stages=(initial_fit_epoch,)),
        Phase(is_due=epoch == last_initial_epoch, stages=(initial_fit_epoch, begin_em)),
        Phase(is_due=epoch > last_initial_epoch, stages=(em_round,)),
    ]


def initial_fit_epoch(state: State, batch: Batch, options: Options) -> tuple[State, Array]:
    """Runs an epoch of the initial fit. The loss is the share of Σ t² that is unexplained."""
    initial_fit, explained = anchored.initial_fit_epoch(
        state.start, batch.targets, batch.has_words, options, batch.inertia
    )
    return state._replace(start=initial_fit), 1 - explained / batch.mass.sum()


# Between the initial fit and EM

# The ridge penalty for predicting a facet from the context, relative to its mean variance.
_CONTEXT_RIDGE = 1.0
# In logits per unit of cosine: how firmly a word is assigned to one of the seeded facets. It is
# high, because a word such as "denim" is near "blue" as well as "jeans".
_FACET_SHARPNESS = 20.0
_ANCHOR_WEIGHT = 2.0  # Scales a named facet's anchors, so they outweigh the words that EM adds.


def begin_em(state: State, batch: Batch, options: Options) -> tuple[State, None]:
    """Fixes the context, the anchors and the rivals, and gives the words their first centroids."""
    assert batch.supervision is not None
    initial_fit = state.start
    weights = anchored.entity_weights(initial_fit, batch.has_words, options)
    svd = anchored.weighted_svd(initial_fit.entity_vectors, initial_fit.word_vectors, weights)
    signal = anchored.signal_shares(
        svd.singular_values, batch.mass.sum(), batch.has_words.sum(), options
    )
    entity_map = svd.entity_map * signal
    joining, contexts = _entity_contexts(initial_fit.entity_vectors @ entity_map, batch, options)

    inputs = gate_inputs(
        pretrained=batch.pretrained,
        derived=svd.word_vectors * jnp.sqrt(svd.singular_values) * signal,
        word_order=batch.word_order_vectors,
        is_real=batch.mass > 0,
    )
    anchors = _named_anchors(batch.supervision, inputs, batch, options)
    if batch.families is not None:
        search = discovery.Search(
            targets=batch.targets,
            context=contexts,
            described=batch.described,
            words=_vocabulary(inputs, batch, families.WORD_ORDER_WEIGHT),
            word_totals=_divisors(batch),
            frequency=batch.frequency,
            options=options,
        )
        discovered = discovery.discover(anchors, batch.families, search)
        anchors = Anchors(
            vectors=jnp.concatenate([anchors.vectors, discovered.vectors]),
            nearness=jnp.concatenate([anchors.nearness, discovered.nearness]),
        )

    unweighted = Predictor.of(contexts, _CONTEXT_RIDGE)
    context_predictor = unweighted._replace(inverses=options.context_weight * unweighted.inverses)
    constants = state.constants._replace(
        entity_map=entity_map,
        joining=joining,
        context=context_predictor,
        anchors=anchors,
        estimates=_aligned_estimates(batch.supervision.estimates, anchors, batch, options),
    )
    state = state._replace(
        constants=constants,
        responsibilities=jnp.zeros_like(state.gate),
        gate=jnp.full_like(state.gate, 1 / options.experts),
        gate_inputs=inputs,
    )
    state = _update_sums(state, batch)
    softness = EXPERT_SOFTNESS * _mean_squared_lengths(state.sums, batch)
    state = state._replace(constants=constants._replace(softness=softness))

    # The first rivals come from the anchors alone. Those that EM keeps have had one update.
    is_rival = _rival_columns(batch.supervision.is_discovered, options)
    state = _update_rivals(state, is_rival, batch, options)
    state = _update_words(state, batch, options)
    return _update_rivals(state, is_rival, batch, options), None


def _entity_contexts(
    word_context: Float[Array, "N D"], batch: Batch, options: Options
) -> tuple[Float[Array, "D+E D"], Float[Array, "N D"]]:
    """Returns `Constants.joining`, and each entity's centred context.

    With embeddings, the context is the D principal components of `word_context` beside them.
    """
    dim = options.total_dim
    features = jnp.hstack([l2_normalize(word_context), batch.embeddings])
    if batch.embeddings.shape[1] == 0:
        joining = jnp.eye(dim)
    else:
        weights = jnp.where(jnp.arange(features.shape[1]) < dim, 1, options.vector_weight)
        # Remove the direction that all texts share, or having no text would be the main topic.
        shared_direction = l2_normalize(features.sum(axis=0).at[dim:].set(0))
        scaling = jnp.diag(weights) - jnp.outer(shared_direction, shared_direction)
        scaled = anchored.subtract_mean(features, batch.described) @ scaling
        _, axes = principal_axes(scaled.T @ scaled)
        joining = scaling @ axes[:, :dim]
    return joining, anchored.subtract_mean(l2_normalize(features @ joining), batch.described)


def _vocabulary(inputs: Float[Array, "V P"], batch: Batch, word_order_weight: float) -> Vocabulary:
    """Describes the words by the gate's `inputs`, and by the order of the words in the texts."""
    directions = l2_normalize(inputs)
    if batch.pretrained.shape[1] > 0:  # Otherwise the inputs have the word order in them already.
        word_order = word_order_weight * batch.word_order_vectors
        directions = l2_normalize(jnp.hstack([directions, word_order]))
    is_inferred = batch.pretrained.any() & ~batch.pretrained.any(axis=1)
    return Vocabulary(directions=directions, is_inferred=is_inferred, mass=batch.mass)


def _named_anchors(
    supervised: Supervision, inputs: Float[Array, "V P"], batch: Batch, options: Options
) -> Anchors:
    """Returns the anchors of the facets that are seeded, taught, or kept from a warm start."""
    words = _vocabulary(inputs, batch, word_order_weight=1)
    # Labels already say how these texts use a word, and its order would only blur that.
    taught_words = _vocabulary(inputs, batch, word_order_weight=0)
    facet_count = len(supervised.seeds)
    dim = options.total_dim // options.experts
    if facet_count == 0:
        word_count = len(words.mass)
        return Anchors(vectors=jnp.zeros((0, word_count, dim)), nearness=jnp.zeros((0, word_count)))

    def anchors_of_one_facet(inputs: tuple[Array, Array, Array, Array]) -> Anchors:
        cosines, available, class_weights, is_allowed = inputs
        anchors = anchored.anchors_from_seeds(cosines, available * is_allowed, words, options)
        if class_weights.size > 0:
            taught = anchored.anchors_from_labels(class_weights * is_allowed[:, None], taught_words)
            anchors = Anchors(
                vectors=jnp.hstack([anchors.vectors, taught.vectors]),
                nearness=jnp.maximum(anchors.nearness, taught.nearness),
            )
        anchors = anchored.reduce_dimensions(anchors, words.mass, dim)
        return anchors._replace(vectors=_ANCHOR_WEIGHT * anchors.vectors)

    cosines = jax.vmap(anchored.seed_cosines, in_axes=(0, None))(supervised.seeds, words)
    # The facets compete for each word by the cosines of their nearest seeds.
    available = jax.nn.softmax(_FACET_SHARPNESS * cosines.max(axis=-1).clip(-1), axis=0)
    is_allowed = ~supervised.is_excluded[:facet_count]
    anchors = jax.lax.map(
        anchors_of_one_facet, (cosines, available, supervised.class_weights, is_allowed)
    )
    if len(supervised.earlier_anchors) == 0:
        return anchors
    earlier = supervised.earlier_anchors * is_allowed[..., None]
    return Anchors(
        vectors=anchors.vectors + earlier[..., :-1], nearness=anchors.nearness + earlier[..., -1]
    )


def _aligned_estimates(
    estimates: Float[Array, "K N d"], anchors: Anchors, batch: Batch, options: Options
) -> EntityTable:
    """Rotates and scales the classes that the embeddings predict, to match the anchors' sums."""
    dim = options.total_dim // options.experts
    if len(estimates) == 0:
        return jnp.zeros((0, options.experts, dim))
    sums = batch.targets.times(anchors.vectors.swapaxes(0, 1))
    sums = anchored.subtract_mean(sums, batch.has_words)

    def align_one_facet(pair: tuple[Array, Array]) -> Float[Array, "N d"]:
        source, target = pair
        # left·right is the rotation that brings `source` nearest to `target` (Procrustes).
        left, _, right = jnp.linalg.svd(source.T @ target + 1e-6 * jnp.eye(dim))
        # Adding 1 keeps the estimates where the sums are zero, as when no entity has a text.
        scale = (jnp.linalg.norm(target) + 1) / (jnp.linalg.norm(source) + 1e-20)
        return options.vector_weight * scale * source @ left @ right

    return jax.lax.map(align_one_facet, (estimates, sums.swapaxes(0, 1))).swapaxes(0, 1)


def _rival_columns(is_discovered: Bool[Array, " K"], options: Options) -> Bool[Array, "K D"]:
    """Marks the dimensions of each facet's rivals: the earlier facets, and the other named ones."""
    facet = jnp.arange(options.experts)[:, None]
    facet_of_column = jnp.arange(options.total_dim) // (options.total_dim // options.experts)
    is_earlier = facet_of_column < facet
    is_other_named = (facet_of_column != facet) & ~is_discovered[facet_of_column]
    return is_earlier | is_other_named


def _update_rivals(
    state: State, is_rival: Bool[Array, "K D"], batch: Batch, options: Options
) -> State:
    """Makes the current sums, with each facet scaled to unit length, the rivals' features."""
    scales = jax.lax.rsqrt(_mean_squared_lengths(state.sums, batch))[:, None]
    features = (state.sums * scales).reshape(len(state.sums), -1)
    constants = state.constants._replace(
        rivals=Predictor.of(features, options.rival_ridge, is_used=is_rival),
        rival_words=_expert_words(state) * scales,
    )
    return state._replace(constants=constants)


def _mean_squared_lengths(table: EntityTable, batch: Batch) -> Float[Array, " K"]:
    return jnp.sum(table**2, axis=(0, 2)) / batch.described.sum() + 1e-12


# EM


def em_round(state: State, batch: Batch, options: Options) -> tuple[State, Array]:
    """Takes the experts' M-step, the E-step and the gate's M-step. The loss is the objective."""
    updated = _update_words(state, batch, options)

    word_weights = batch.word_totals / batch.word_totals.sum()
    word_count = jnp.sum(batch.mass > 0)
    gate_targets = anchored.gate_targets(updated.responsibilities, state.constants.anchors)
    gate_targets = gate_targets * word_weights
    params, optimizer_state, new_gate = train_gate(
        params=state.gate_params,
        optimizer_state=state.gate_optimizer,
        vectors=state.gate_inputs,
        responsibilities=gate_targets * word_count,  # So that the words' mean weight is 1.
        word_count=word_count,
        options=options,
    )
    # Steps on minibatches can raise the gate's loss. Then the E-step keeps the old probabilities g,
    # though the network's parameters still advance. A g of NaN is accepted, so that the caller
    # reports the divergence.
    gain = jnp.sum(gate_targets * (jnp.log(new_gate + 1e-30) - jnp.log(state.gate + 1e-30)))
    takes_new_gate = (gain > 0) | jnp.isnan(new_gate)

    distances = jnp.abs(updated.responsibilities - state.responsibilities).sum(axis=0)
    updated = updated._replace(
        gate=jnp.where(takes_new_gate, new_gate, state.gate),
        gate_params=params,
        gate_optimizer=optimizer_state,
        change=distances @ word_weights / 2,  # A word that changes facets has a distance of 2.
    )
    return updated, _objective_from_sums(updated, batch, options)


def _update_words(state: State, batch: Batch, options: Options) -> State:
    """Takes the experts' M-step and then the E-step, and brings the sums up to date."""
    constants = state.constants
    residuals = anchored.without_rivals(state.sums, constants.rivals)
    centroids = anchored.m_step(
        entity_positions=anchored.positions(residuals, constants.softness),
        targets=batch.targets,
        word_totals=_divisors(batch),
        context=constants.context,
        rivals=constants.rivals,
        has_words=batch.has_words,
        described=batch.described,
    )
    errors = anchored.expert_errors(centroids, batch.costs, options.sharpness)
    responsibilities = anchored.e_step(errors, state.gate, options.e_step)
    state = state._replace(centroids=centroids, responsibilities=responsibilities)
    return _update_sums(state, batch)


def _update_sums(state: State, batch: Batch) -> State:
    sums = anchored.entity_sums(
        word_vectors=_expert_words(state),
        targets=batch.targets,
        estimates=state.constants.estimates,
        context=state.constants.context,
        has_words=batch.has_words,
        described=batch.described,
    )
    return state._replace(sums=sums)


def _expert_words(state: State) -> WordTable:
    return anchored.expert_words(state.constants.anchors, state.centroids, state.responsibilities)


def _divisors(batch: Batch) -> Float[Array, " V"]:
    """Returns the words' totals, kept above 0 for the words that are only padding."""
    return batch.word_totals + 1e-30


def objective(state: State, batch: Batch, options: Options) -> Float[Array, ""]:
    """Returns the number that EM lowers, which is `anchored.objective` at this state."""
    # The caller may have changed the centroids or the responsibilities, but not the sums.
    return _objective_from_sums(_update_sums(state, batch), batch, options)


def _objective_from_sums(state: State, batch: Batch, options: Options) -> Float[Array, ""]:
    return anchored.objective(
        residuals=anchored.without_rivals(state.sums, state.constants.rivals),
        softness=state.constants.softness,
        described=batch.described,
        centroids=state.centroids,
        responsibilities=state.responsibilities,
        gate=state.gate,
        anchors=state.constants.anchors,
        costs=batch.costs,
        word_totals=batch.word_totals,
        beta=options.sharpness,
    )


# After EM

# From a named facet we subtract only this share of its rivals' prediction, so that the facet keeps
# more of what its own words give. From a discovered facet we subtract all of it.
_NAMED_RESIDUAL = 0.25
# A word surely belongs to a facet once √nearness times the length of its centroid reaches this.
_LEAST_CLAIM = 0.125


def finish(state: State, data: Data, options: Options) -> Fitted:
    """Turns the experts into facets, and works out which words belong to each facet."""
    constants = state.constants
    require(constants.softness.any(), "This state has no experts yet. Train it further.")
    is_discovered = supervision.discovered_mask(data, options)
    initial_fit = state.start
    context_maps = add_context.Context(
        entity_vectors=np.asarray(initial_fit.entity_vectors),
        word_vectors=np.asarray(initial_fit.word_vectors),
        entity_map=np.asarray(constants.entity_map),
        joining=np.asarray(constants.joining),
    )
    experts = _experts_without_rivals(state, is_discovered)
    fold_in, raw_vectors = add_context.blend(experts, context_maps, data, options)

    # `Model.gate` holds this membership, not the network's g: S plus the nearness, normalised.
    nearness = np.asarray(constants.anchors.nearness)
    affinity = np.asarray(state.responsibilities) + nearness + 1e-30  # [K, V]
    affinity[supervision.exclusion_mask(data, options)] = 0
    membership = affinity / (affinity.sum(axis=0) + 1e-37)

    # A word is salient if it is common, and has a long centroid in the facets that it belongs to.
    centroid_lengths = np.linalg.norm(state.centroids, axis=-1).T
    strength = np.sum(membership * np.minimum(affinity, 1) * centroid_lengths**2, axis=0)
    salience = strength * np.sqrt(counts.document_frequency(data.counts))
    return Fitted(
        fold_in=fold_in,
        raw_vectors=raw_vectors,
        gate=membership,
        salience=salience.astype(np.float32),
        claims=np.minimum(np.sqrt(nearness) * centroid_lengths / _LEAST_CLAIM, 1),
        anchors=np.dstack([constants.anchors.vectors, nearness]),
        named_count=int(np.sum(~is_discovered)),
    )


def _experts_without_rivals(state: State, is_discovered: np.ndarray) -> add_context.Experts:
    """Subtracts the rivals' prediction from the sums, and likewise from the word vectors."""
    rivals = state.constants.rivals
    sums = np.array(state.sums)
    words = np.array(_expert_words(state))
    rival_words = state.constants.rival_words.reshape(len(words), -1)  # [V, D]
    for facet, discovered in enumerate(is_discovered):
        share = 1.0 if discovered else _NAMED_RESIDUAL
        weights = share * rivals.inverses[facet] @ (rivals.features.T @ sums[:, facet])  # [D, d]
        sums[:, facet] -= rivals.features @ weights
        words[:, facet] -= rival_words @ weights
    return add_context.Experts(sums=sums, words=words, is_discovered=is_discovered)


# Building the state and the batch

_WARM_START_NOISE = 0.01  # A little noise lets the initial fit of a warm start find what is new.
# In a warm start, each epoch of the initial fit but the first keeps this share of the last epoch's
# word vectors, so that the new model stays near the earlier one.
_INERTIA = 0.9
_PRIOR_CELLS = 30.0  # A pseudo-count of entities, which shrinks a rare word's centroid towards 0.
_DISCOVERY_COST = 0.2  # Raises the costs in a discovered facet, so named facets get words first.
_EXCLUSION_COST = 1e3  # This is far above any |m|².


class _Sizes(NamedTuple):
    """The sizes of the arrays, including any padding."""

    entities: int
    words: int
    cells: int  # 0 stands for no padding.


def _unpadded_sizes(data: Data) -> _Sizes:
    return _Sizes(entities=len(data.entities), words=len(data.words), cells=0)


def init(rng: np.random.Generator, data: Data, options: Options) -> State:
    """Returns the state before training: a random gate, and random or warm-started entities."""
    entity_count = len(data.entities)
    noise = rng.standard_normal((entity_count, options.total_dim), np.float32)
    entities = noise * entity_count**-0.5
    if data.start is not None:  # A warm start.
        entities = _WARM_START_NOISE * entities + warm_start.initial_entities(data.start, data)

    state = _zero_state(data, options, _unpadded_sizes(data))
    gate_params = random_gate_params(rng, state.gate_inputs.shape[1], options)
    return state._replace(
        start=state.start._replace(entity_vectors=host_array(entities)),
        gate_params=gate_params,
        gate_optimizer=init_gate_optimizer(gate_params, options),
        change=host_array(1),
        fingerprint=host_array(counts.fingerprint(data.counts)),
    )


def _zero_state(data: Data, options: Options, sizes: _Sizes) -> State:
    """Returns a state of zeros, with no parameters for the gate."""
    entities = sizes.entities
    words = sizes.words
    experts = options.experts
    total_dim = options.total_dim
    dim = total_dim // experts
    embedding_dim = min(data.features.shape[1], total_dim)
    input_dim = data.word_vectors.shape[1]
    if input_dim == 0:  # The gate then reads vectors from the initial fit and from word order.
        input_dim = total_dim + word_order_inputs(data).shape[1]
    constants = Constants(
        entity_map=host_zeros(total_dim, total_dim),
        joining=host_zeros(total_dim + embedding_dim, total_dim),
        context=Predictor(
            features=host_zeros(entities, total_dim), inverses=host_zeros(1, total_dim, total_dim)
        ),
        anchors=Anchors(
            vectors=host_zeros(experts, words, dim), nearness=host_zeros(experts, words)
        ),
        estimates=host_zeros(entities if supervision.has_estimates(data) else 0, experts, dim),
        rivals=Predictor(
            features=host_zeros(entities, total_dim),
            inverses=host_zeros(experts, total_dim, total_dim),
        ),
        rival_words=host_zeros(words, experts, dim),
        softness=host_zeros(experts),
    )
    return State(
        epoch=host_array(0, np.int32),
        start=InitialFit(
            entity_vectors=host_zeros(entities, total_dim),
            word_vectors=host_zeros(words, total_dim),
        ),
        constants=constants,
        centroids=host_zeros(words, experts, dim),
        responsibilities=host_zeros(experts, words),
        sums=host_zeros(entities, experts, dim),
        gate=host_zeros(experts, words),
        gate_params={},
        gate_optimizer=(),
        gate_inputs=host_zeros(words, input_dim),
        change=host_zeros(),
        fingerprint=host_zeros(4),
    )


def prepare(data: Data, options: Options, mesh: Mesh, sizes: _Sizes | None = None) -> Batch:
    """Computes the targets, costs and supervision, and puts them on the devices at `sizes`."""
    sizes = sizes or _unpadded_sizes(data)
    targets = counts.make_targets(data.counts, "tfidf", counts.inverse_frequency(data.counts))
    has_words = np.diff(data.counts.indptr) > 0
    ones = np.ones(len(data.entities), np.float32)
    totals = ones @ targets
    mass = ones @ counts.with_values(targets, targets.data**2)
    # Among few entities every word is rare, and must still be able to join a facet.
    prior_cells = min(_PRIOR_CELLS, has_words.sum() / 10)
    pseudo_count = prior_cells * totals.sum() / targets.nnz

    supervised = supervision.supervise(data, targets, options)
    costs = np.full((options.experts, len(data.words)), options.word_cost, np.float64)
    if not supervised.is_discovered.all():
        costs[supervised.is_discovered] += _DISCOVERY_COST
    costs[supervised.is_excluded] += _EXCLUSION_COST

    word_order_vectors = word_order_inputs(data)
    word_families = None
    if len(supervised.seeds) < options.experts:
        word_families = families.find_families(data, targets, word_order_vectors, options)

    def padded(array: ArrayLike, *leading_sizes: int) -> Array:
        return to_devices(host_array(_resize(array, *leading_sizes)), mesh, REPLICATED)

    targets.resize((sizes.entities, sizes.words))
    return Batch(
        targets=Matrix.of(targets, mesh, options.block_cells, capacity=sizes.cells),
        has_words=padded(has_words, sizes.entities),
        described=padded(data.described, sizes.entities),
        embeddings=padded(data.features @ data.feature_axes(options.total_dim), sizes.entities),
        mass=padded(mass, sizes.words),
        word_totals=padded(totals + pseudo_count, sizes.words),
        frequency=padded(counts.document_frequency(data.counts), sizes.words),
        costs=padded(costs, options.experts, sizes.words),
        pretrained=padded(data.word_vectors, sizes.words),
        word_order_vectors=padded(word_order_vectors, sizes.words),
        inertia=padded(0 if data.start is None else _INERTIA),
        supervision=to_devices(_pad_supervision(supervised, sizes), mesh, REPLICATED),
        families=to_devices(word_families, mesh, REPLICATED),
    )


# Padding
#
# Training rounds the sizes up to one of a few, so that data of another size needs no compiling.
# The extra entities and words have no cells, and change no result except by rounding. The extra
# cells take only memory, because the loops over cells stop at the last real one.

_TOY_SIZES = _Sizes(entities=1024, words=1024, cells=2**16)
# Padding to these sizes costs far less than compiling does, even for a small data set.
_USUAL_SIZES = _Sizes(entities=8192, words=20_480, cells=2**22)


def pad_onto_devices(state: State, data: Data, options: Options, mesh: Mesh) -> tuple[State, Batch]:
    """Returns the state and the batch on the devices, padded unless a user's function would see."""
    # The batch comes first, so that its scratch memory is free before the state is copied.
    if options.gate is None and options.e_step is None:
        sizes = _padded_sizes(data)
        batch = prepare(data, options, mesh, sizes)
        state = _resize_state(state, data, options, sizes)
    else:
        batch = prepare(data, options, mesh)
    return to_devices(state, mesh, REPLICATED), batch


def unpad(state: State, data: Data, options: Options) -> State:
    """Cuts a state of NumPy arrays back to the sizes of `data`."""
    return _resize_state(state, data, options, _unpadded_sizes(data))


def _padded_sizes(data: Data) -> _Sizes:
    exact = _unpadded_sizes(data)._replace(cells=data.counts.nnz)
    if all(size <= limit for size, limit in zip(exact, _TOY_SIZES, strict=True)):
        return _TOY_SIZES
    return _Sizes(
        entities=_round_up(exact.entities, minimum=_USUAL_SIZES.entities),
        words=_round_up(exact.words, minimum=_USUAL_SIZES.words),
        cells=_round_up(exact.cells, minimum=_USUAL_SIZES.cells),
    )


def _round_up(size: int, minimum: int) -> int:
    """Rounds up to `minimum`, or to 4, 5, 6 or 7 times a power of 2, which adds under a quarter."""
    if size <= minimum:
        return minimum
    step = 2 ** max(size.bit_length() - 3, 0)
    return (size + step - 1) // step * step


def _resize_state(state: State, data: Data, options: Options, sizes: _Sizes) -> State:
    template = _zero_state(data, options, sizes)._replace(
        gate_params=state.gate_params, gate_optimizer=state.gate_optimizer
    )
    return jax.tree.map(lambda array, like: _resize(array, *np.shape(like)), state, template)


def _pad_supervision(supervised: Supervision, sizes: _Sizes) -> Supervision:
    def pad_second_axis(array: Array, size: int) -> Array:
        return host_array(_resize(array, len(array), size), array.dtype)

    return supervised._replace(
        class_weights=pad_second_axis(supervised.class_weights, sizes.words),
        estimates=pad_second_axis(supervised.estimates, sizes.entities),
        earlier_anchors=pad_second_axis(supervised.earlier_anchors, sizes.words),
        is_excluded=pad_second_axis(supervised.is_excluded, sizes.words),
    )


def _resize(array: ArrayLike, *leading_sizes: int) -> np.ndarray:
    """Cuts an array's leading axes to these sizes, or pads them with zeros."""
    cut = np.asarray(array)[tuple(slice(size) for size in leading_sizes)]
    padding = [(0, 0)] * cut.ndim
    for axis, size in enumerate(leading_sizes):
        padding[axis] = (0, size - cut.shape[axis])
    return np.pad(cut, padding) if np.any(padding) else cut
