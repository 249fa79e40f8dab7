"""The default algorithm: experts that grow from anchors, by EM on `facets.homogeneity`.

After the starting fit, `begin` fixes what the objective holds constant: each facet's anchors, and
its rivals. Each round then lowers the objective, by the centroids, the E-step and the gate.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from embedcore.device_arrays import REPLICATED, l2_normalize, principal_axes, to_devices
from embedcore.errors import require
from facets import anchored as anchors
from facets import anchored as homogeneity
from facets import anchored as starting_fit
from facets.anchored import Anchor, EntityTable, Factors, Predictor, Vocabulary, WordTable
from facets.counts import (
    document_frequency,
    fingerprint,
    inverse_frequency,
    make_targets,
    with_values,
)
from facets.data import Data
from facets.fast.sparse_matmul import Matrix, Room, resize
from facets.moe_glove import GateParams
from facets.options import Options
from facets.query.fold_in import EXPERT_SOFTNESS
from facets.training import discovery, warm_start
from facets.training.add_context import Context, Experts, blend
from facets.training.finish import Fitted
from facets.training.gate import gate_inputs, random_gate, train_gate
from facets.training.supervision import (
    Supervision,
    centred_directions,
    has_estimates,
    is_discovered,
    is_excluded,
    supervise,
)

_EXCLUDED = 1e3  # A cost that no word can pay.
_DISCOVERY_COST = 0.2  # Added to a word's cost in a discovered facet, so named facets choose first.
_PRIOR_CELLS = 30.0  # A pseudo-count of entities, which shrinks a rare word's centroid towards 0.
# After a warm start, each epoch of the starting fit but the first keeps this share of the last
# epoch's word vectors, so that the new model stays near the earlier one.
_INERTIA = 0.9
# The ridge penalty for predicting a facet from the context, relative to its mean variance.
_CONTEXT_RIDGE = 1.0
# In logits per unit of cosine: how firmly a word chooses among the seeded facets. It is high,
# because a word such as "denim" is near "blue" as well as "jeans".
_FACET_SHARPNESS = 20.0
_ANCHOR_WEIGHT = 2.0  # Of a named facet's anchors, so that they outweigh the words that it gains.
# When a named facet is finished, only this share of what its rivals predict of it is subtracted.
_NAMED_RESIDUAL = 0.25
# A word surely belongs to a facet once √nearness times the length of its centroid reaches this.
_LEAST_CLAIM = 0.125


class Constants(NamedTuple):
    """What `begin` sets, and the rounds leave alone."""

    entity_map: Float[Array, "D D"]  # From the starting fit to the words' part of the context.
    joining: Float[Array, "D+E D"]  # From that and an entity's own vector to its context.
    context: Predictor
    anchors: Anchor
    estimates: EntityTable  # What the entities' own vectors add to their sums; or N = 0.
    rivals: Predictor
    rival_words: WordTable  # The word vectors whose sums are the rivals' features.
    softness: Float[Array, " K"]  # s


class State(NamedTuple):
    """Its field names are part of the checkpoint format."""

    epoch: Int[Array, ""]  # Epochs of the starting fit that are finished, and then rounds.
    start: Factors
    constants: Constants
    centroids: WordTable  # m
    responsibilities: Float[Array, "K V"]  # S
    sums: EntityTable  # u, which follows from those three.
    gate: Float[Array, "K V"]  # g
    gate_params: GateParams
    gate_optimizer: Any
    gate_inputs: Float[Array, "V P"]
    change: Float[Array, ""]  # The share of the words, by weight, that the last round moved.
    fingerprint: Float[Array, " 4"]  # Of the counts.


class Batch(NamedTuple):
    """Entities and words that only pad have zeros throughout."""

    targets: Matrix  # t
    described: Float[Array, " N"]  # 1 for an entity with a word or a vector.
    has_words: Float[Array, " N"]
    embeddings: Float[Array, "N E"]  # The entities' own vectors, reduced; or E = 0.
    mass: Float[Array, " V"]  # Σ_i t[i,j]²
    sizes: Float[Array, " V"]  # n
    costs: Float[Array, "K V"]
    word_vectors: Float[Array, "V P"]  # Pre-trained; or P = 0.
    word_order: Float[Array, "V O"]  # Vectors from word order, if none is pre-trained; or O = 0.
    inertia: Float[Array, ""]  # Of the starting fit. It is 0 unless there is an earlier model.
    supervision: Supervision
    families: discovery.Families | None  # None if every facet has its name.


def init(rng: np.random.Generator, data: Data, options: Options) -> State:
    state = blank(data, options, Room(*data.counts.shape))
    shape = state.start.entity_vectors.shape
    entities: Any = rng.standard_normal(shape, np.float32) * shape[0] ** -0.5
    if data.start is not None:  # A little noise lets the fit find what is new.
        entities = 0.01 * entities + warm_start.starting_entities(data.start, data)
    params, optimizer = random_gate(rng, state.gate_inputs.shape[1], options)
    fields: dict[str, Any] = {"fingerprint": fingerprint(data.counts), "change": np.float32(1)}
    start = state.start._replace(entity_vectors=entities)
    return state._replace(start=start, gate_params=params, gate_optimizer=optimizer, **fields)


def blank(data: Data, options: Options, room: Room) -> State:
    """A state of zeros, with no gate."""

    def zeros(*shape: int) -> Any:
        return np.zeros(shape, np.float32)

    (n, v, _), k, total, d = room, options.experts, options.total_dim, _dim(options)
    constants = Constants(
        entity_map=zeros(total, total),
        joining=zeros(total + min(data.features.shape[1], total), total),
        context=Predictor(zeros(n, total), zeros(1, total, total)),
        anchors=Anchor(zeros(k, v, d), zeros(k, v)),
        estimates=zeros(n * has_estimates(data), k, d),
        rivals=Predictor(zeros(n, total), zeros(k, total, total)),
        rival_words=zeros(v, k, d),
        softness=zeros(k),
    )
    inputs = data.word_vectors.shape[1] or total + word_order(data).shape[1]
    learned = zeros(v, k, d), zeros(k, v), zeros(n, k, d), zeros(k, v)
    start, epoch = Factors(zeros(n, total), zeros(v, total)), zeros().astype(np.int32)
    return State(epoch, start, constants, *learned, {}, (), zeros(v, inputs), zeros(), zeros(4))


def prepare(data: Data, options: Options, mesh: Mesh, room: Room | None = None) -> Batch:
    n, v, cells = room or Room(*data.counts.shape)
    targets = make_targets(data.counts, "tfidf", inverse_frequency(data.counts))
    ones, has_words = np.ones(len(data.entities), np.float32), np.diff(data.counts.indptr) > 0
    totals, mass = ones @ targets, ones @ with_values(targets, targets.data**2)
    # Among few entities every word is rare, and must still be able to join a facet.
    prior = min(_PRIOR_CELLS, has_words.sum() / 10) * totals.sum() / targets.nnz

    said, order = supervise(data, targets, options), word_order(data)
    yielding = said.is_discovered * (not said.is_discovered.all()) * _DISCOVERY_COST
    costs = options.word_cost + yielding[:, None] + _EXCLUDED * said.is_excluded
    families = None
    if len(said.seeds) < options.experts:
        points = centred_directions(data.word_vectors) if data.coverage else order
        families = discovery.find_families(data, targets, points, options)
    said = said._replace(
        evidence=resize(said.evidence, len(said.evidence), v),  # type: ignore[arg-type]
        estimates=resize(said.estimates, len(said.estimates), n),  # type: ignore[arg-type]
        inherited=resize(said.inherited, len(said.inherited), v),  # type: ignore[arg-type]
        is_excluded=resize(said.is_excluded, options.experts, v),  # type: ignore[arg-type]
    )
    embeddings = data.features @ data.feature_axes(options.total_dim)
    arrays = [resize(each, n) for each in (data.described, has_words, embeddings)]
    arrays += [resize(mass, v), resize(totals + prior, v), resize(costs, options.experts, v)]
    arrays += [resize(data.word_vectors, v), resize(order, v)]
    arrays += [np.array(0 if data.start is None else _INERTIA)]
    whole = (*(each.astype(np.float32) for each in arrays), said, families)
    targets.resize((n, v))
    return Batch(
        Matrix.of(targets, mesh, options.block_cells, cells), *to_devices(whole, mesh, REPLICATED)
    )


def objective(state: State, batch: Batch, options: Options) -> Float[Array, ""]:
    return _objective(state._replace(sums=_sums(state, batch)), batch, options)


def start_epoch(state: State, batch: Batch, options: Options) -> tuple[State, Array]:
    fit = state.start, batch.targets, batch.has_words
    start, saved = starting_fit.epoch(*fit, options, batch.inertia)
    return state._replace(start=start), 1 - saved / batch.mass.sum()


def begin(state: State, batch: Batch, options: Options) -> tuple[State, None]:
    """Finds the context and the anchors, and takes the rivals from one step of growth."""
    weights = starting_fit.entity_weights(state.start, batch.has_words, options)
    basis = starting_fit.principal_basis(*state.start, weights)
    mass, rows = batch.mass.sum(), batch.has_words.sum()
    kept = starting_fit.signal_shares(basis.spectrum, mass, rows, options)
    entity_map = basis.entity_map * kept
    joining, context = _context(state.start.entity_vectors @ entity_map, batch, options)

    derived = basis.word_vectors * jnp.sqrt(basis.spectrum) * kept
    inputs = gate_inputs(batch.word_vectors, derived, batch.mass > 0, batch.word_order)
    is_inferred = ~batch.word_vectors.any(axis=1) & batch.word_vectors.any()
    anchored = _anchors(
        Vocabulary(l2_normalize(inputs), is_inferred, batch.mass), context, batch, options
    )
    predictor = Predictor.of(context, jnp.ones((1, context.shape[1]), bool), _CONTEXT_RIDGE)
    constants = state.constants._replace(
        entity_map=entity_map,
        joining=joining,
        context=predictor._replace(inverses=options.context_weight * predictor.inverses),
        anchors=anchored,
        estimates=_estimates(anchored, batch, options),
    )
    state = state._replace(
        constants=constants,
        responsibilities=jnp.zeros_like(state.gate),
        gate=jnp.full_like(state.gate, 1 / options.experts),
        gate_inputs=inputs,
    )
    state = state._replace(sums=_sums(state, batch))
    softness = EXPERT_SOFTNESS * _mean_squares(state.sums, batch)
    state = state._replace(constants=constants._replace(softness=softness))
    grown = _grow(_with_rivals(state, batch, options), batch, options)
    return _with_rivals(grown, batch, options), None


def em_round(state: State, batch: Batch, options: Options) -> tuple[State, Array]:
    grown, weights = _grow(state, batch, options), batch.sizes / batch.sizes.sum()
    words, shares = jnp.sum(batch.mass > 0), grown.responsibilities * weights
    params, optimizer, gate = train_gate(
        state.gate_params, state.gate_optimizer, state.gate_inputs, shares * words, options, words
    )
    # Steps on batches can end higher than they began, and then the last gate stays.
    is_better = jnp.sum(shares * (jnp.log(gate + 1e-30) - jnp.log(state.gate + 1e-30))) > 0
    moved = jnp.abs(grown.responsibilities - state.responsibilities).sum(axis=0)
    state = grown._replace(
        gate=jnp.where(is_better | jnp.isnan(gate), gate, state.gate),
        gate_params=params,
        gate_optimizer=optimizer,
        change=moved @ weights / 2,
    )
    return state, _objective(state, batch, options)


PHASES = ((start_epoch,), (start_epoch, begin), (em_round,))


def phase(epoch: Any, options: Options) -> Any:
    return (epoch >= options.start_epochs - 1) * 1 + (epoch >= options.start_epochs)


def finish(state: State, data: Data, options: Options) -> Fitted:
    """A discovered facet is what its rivals leave. A named one keeps more of what its words say."""
    require(state.constants.softness.any(), "This state has no experts yet. Train it further.")
    fixed, discovered = state.constants, is_discovered(data, options)
    sums, words = np.array(state.sums), np.array(_word_vectors(state))
    for facet, share in enumerate(np.where(discovered, 1, _NAMED_RESIDUAL).tolist()):
        weights = share * fixed.rivals.inverses[facet] @ (fixed.rivals.features.T @ sums[:, facet])
        sums[:, facet] -= fixed.rivals.features @ weights
        words[:, facet] -= fixed.rival_words.reshape(len(words), -1) @ weights
    context = Context._make(map(np.asarray, (*state.start, fixed.entity_map, fixed.joining)))
    encoder, raw = blend(Experts(sums, words, discovered), context, data, options)

    nearness = np.asarray(fixed.anchors.nearness)
    lengths = np.linalg.norm(state.centroids, axis=-1).T
    shares = np.asarray(state.responsibilities) + nearness + 1e-30
    shares[is_excluded(data, options)] = 0
    gate = shares / (shares.sum(axis=0) + 1e-37)
    weights = np.sum(gate * np.minimum(shares, 1) * lengths**2, axis=0)
    salience = np.float32(weights * np.sqrt(document_frequency(data.counts)))
    claims = np.minimum(np.sqrt(nearness) * lengths / _LEAST_CLAIM, 1)
    kept = np.dstack([fixed.anchors.vectors, nearness])
    return Fitted(
        encoder, raw, gate, salience, claims, anchors=kept, named=int(np.sum(~discovered))
    )


def _word_vectors(state: State) -> WordTable:
    anchored = state.constants.anchors.vectors.swapaxes(0, 1)
    return anchored + state.responsibilities.T[..., None] * state.centroids


def _sums(state: State, batch: Batch) -> EntityTable:
    sums, estimates = batch.targets.times(_word_vectors(state)), state.constants.estimates
    sums = homogeneity.centred(sums, batch.has_words)  # So an entity with only a vector is central.
    sums += estimates if len(estimates) else 0
    return homogeneity.with_context(sums, state.constants.context, batch.described)


def _residuals(state: State) -> EntityTable:
    return state.sums - state.constants.rivals(state.sums)


def _objective(state: State, batch: Batch, options: Options) -> Float[Array, ""]:
    of_entities = _residuals(state), state.constants.softness, batch.described
    of_words = state.centroids, state.responsibilities, state.gate, batch.costs, batch.sizes
    return homogeneity.objective(*of_entities, *of_words, options.sharpness)


def _grow(state: State, batch: Batch, options: Options) -> State:
    """Moves each word to its centroid, and gives it to the facets in which that is long."""
    fixed = state.constants
    entities = homogeneity.positions(_residuals(state), fixed.softness)
    maps = fixed.context, fixed.rivals, batch.described, batch.has_words
    centroids = homogeneity.centroids(entities, batch.targets, batch.sizes + 1e-30, *maps)
    errors = homogeneity.errors(centroids, batch.costs, options.sharpness)
    shares = homogeneity.responsibilities(errors, state.gate, options.e_step)
    state = state._replace(centroids=centroids, responsibilities=shares)
    return state._replace(sums=_sums(state, batch))


def _with_rivals(state: State, batch: Batch, options: Options) -> State:
    """A facet's rivals are those before it, and for a named facet all the other named ones."""
    facet, of_column = jnp.arange(options.experts)[:, None], jnp.arange(options.total_dim)
    other = of_column // _dim(options)
    is_rival = (other < facet) | ((other != facet) & ~batch.supervision.is_discovered[other])
    scales = jax.lax.rsqrt(_mean_squares(state.sums, batch))[:, None]
    features = (state.sums * scales).reshape(len(state.sums), -1)
    constants = state.constants._replace(
        rivals=Predictor.of(features, is_rival, options.rival_ridge),
        rival_words=_word_vectors(state) * scales,
    )
    return state._replace(constants=constants)


def _context(of_words: Array, batch: Batch, options: Options) -> tuple[Array, Array]:
    """The map that joins the entities' own vectors to `of_words`, and the centred context."""
    dim, both = options.total_dim, jnp.hstack([l2_normalize(of_words), batch.embeddings])
    joining = jnp.eye(dim)
    if batch.embeddings.shape[1]:
        weights = jnp.where(jnp.arange(both.shape[1]) < dim, 1, options.vector_weight)
        # Without the direction that all texts share, or having no text would be the main topic.
        shared = l2_normalize(both.sum(axis=0).at[dim:].set(0))
        scaling = jnp.diag(weights) - jnp.outer(shared, shared)
        spread = homogeneity.centred(both, batch.described) @ scaling
        joining = scaling @ principal_axes(spread.T @ spread)[1][:, :dim]
    return joining, homogeneity.centred(l2_normalize(both @ joining), batch.described)


def _anchors(words: Vocabulary, context: Array, batch: Batch, options: Options) -> Anchor:
    said, dim = batch.supervision, _dim(options)
    allowed = ~said.is_excluded[: len(said.seeds)]

    def of_named(given: tuple[Array, ...]) -> Anchor:
        cosines, share, evidence, allowed = given
        anchor = anchors.around_seeds(cosines, share * allowed, words, options)
        if evidence.size:
            taught = anchors.from_labels(evidence * allowed[:, None], words)
            vectors = jnp.hstack([anchor.vectors, taught.vectors])
            anchor = Anchor(vectors, jnp.maximum(anchor.nearness, taught.nearness))
        anchor = anchors.reduced(anchor, words.mass, dim)
        return anchor._replace(vectors=_ANCHOR_WEIGHT * anchor.vectors)

    found = Anchor(jnp.zeros((0, len(words.mass), dim)), jnp.zeros((0, len(words.mass))))
    if len(said.seeds):
        cosines = jax.vmap(lambda own: anchors.seed_cosines(own, words))(said.seeds)
        shares = jax.nn.softmax(_FACET_SHARPNESS * cosines.max(axis=-1).clip(-1), axis=0)
        found = jax.lax.map(of_named, (cosines, shares, said.evidence, allowed))
    if len(said.inherited):
        earlier = said.inherited * allowed[..., None]
        found = Anchor(found.vectors + earlier[..., :-1], found.nearness + earlier[..., -1])
    if batch.families is None:
        return found
    data = batch.families, words, batch.targets, context, batch.sizes + 1e-30
    discovered = discovery.discover(found, *data, options)
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), found, discovered)


def _estimates(anchored: Anchor, batch: Batch, options: Options) -> EntityTable:
    """The classes that the entities' own vectors predict, turned and scaled to match the words'."""
    estimates = batch.supervision.estimates
    if not len(estimates):
        return jnp.zeros((0, options.experts, _dim(options)))
    sums = batch.targets.times(anchored.vectors.swapaxes(0, 1))
    sums = homogeneity.centred(sums, batch.has_words)

    def matched(pair: tuple[Array, Array]) -> Array:
        own, of_words = pair
        left, _, right = jnp.linalg.svd(own.T @ of_words + 1e-6 * jnp.eye(_dim(options)))
        scale = (jnp.linalg.norm(of_words) + 1) / (jnp.linalg.norm(own) + 1e-20)
        return options.vector_weight * scale * own @ left @ right

    return jax.lax.map(matched, (estimates, sums.swapaxes(0, 1))).swapaxes(0, 1)


def _mean_squares(table: EntityTable, batch: Batch) -> Float[Array, " K"]:
    return jnp.sum(table**2, axis=(0, 2)) / batch.described.sum() + 1e-12


def word_order(data: Data) -> np.ndarray:
    if data.contexts is None or data.coverage:
        return np.zeros((len(data.words), 0), np.float32)
    return centred_directions(data.contexts)


def _dim(options: Options) -> int:
    return options.total_dim // options.experts
