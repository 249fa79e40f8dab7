"""The path from text to a Model. Begin with `fit`, which takes three steps:

1. `init` draws the first parameters, or takes them from a warm start.
2. `train`, in `training/step.py`, lowers the loss over the corpus.
3. `finish` adjusts the means, splits words into senses, and learns the variances. The papers'
   presets skip all three.
"""

import dataclasses
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from embedcore import fingerprints, legacy
from embedcore.corpus import Corpus, without_repeats
from embedcore.device_arrays import from_first_process, to_host
from embedcore.errors import require
from embedcore.progress import (
    STALLED_WARNING,
    StageCallback,
    StageCallbacks,
    has_stalled,
    ignore_stage,
    keep_nothing,
)
from embedcore.provenance import Provenance, storable_settings
from embedcore.tokenizer import Text
from mixtures import bert, entailment
from mixtures.gaussians import Mixture
from mixtures.model import Model, external_encoder
from mixtures.options import Options
from mixtures.senses.inventory import UseEncoder
from mixtures.senses.split import ExternalEncoder, split_words
from mixtures.training import warm_start
from mixtures.training.adjust_means import adjust_means
from mixtures.training.batches import SPLITTING_STREAM, Batch, Sampler, chunks_per_epoch
from mixtures.training.step import State, random_state, train
from mixtures.training.warm_start import Start

_MIN_COUNT = 5  # `fit` drops rarer words from raw texts.
_CONVERGED_CHANGE = 0.01  # The share by which a converged loss may still change in an epoch.


def fit(
    key: Array,
    data: Corpus | Iterable[Text],
    options: Options | None = None,
    *,
    start: Start | None = None,
    use_encoder: UseEncoder | None = None,
    encoded_words: Collection[str] | None = None,
) -> Model:
    """Learns a mixture of Gaussians for each word, by `init`, `train` and `finish`.

    Args:
        key: A JAX random key.
        data: A Corpus, or texts, from which words used under 5 times are dropped.
        options: By default our method, or the options of `start`. `Options.paper()` is GM_KL.
        start: A warm start. A Model keeps all of its words, and gains the corpus's new ones.
            An old word moves less if more text lay behind it. Pre-trained `(words, vectors)` give
            the corpus's words their first means, and their other words are dropped.
        use_encoder: A `mixtures.bert.Encoder`, or any f(lists of tokens, the word's position in
            each) -> [uses, F]. It tells senses apart together with our context encoder.
        encoded_words: The words that `use_encoder` encodes. By default, all that may be split.

    Example:
        >>> texts = ["red wine and blue cheese"] * 9
        >>> fit(jax.random.key(0), texts, Options(dim=2, epochs=1))
        <mixtures.Model: 5 words, 5 components of 2 dimensions>
    """
    if isinstance(start, Model):
        start.provenance.require_user_functions(options)
    if options is None:
        options = Options() if start is None else Options(**warm_start.inherited_settings(start))
    corpus = _as_corpus(data, start)
    check_encoder(corpus, options, start, use_encoder, encoded_words)

    chunk_losses = []
    logged_losses: list[float] = []  # Several for each chunk.
    training = train(init(key, corpus, options, start=start), corpus, options)
    for state, progress in training:  # noqa: B007 (the last state is used below)
        chunk_losses.append(progress.loss)
        logged_losses += progress.log["loss"]

    model = finish(
        state,
        corpus,
        options,
        start=start,
        losses=chunk_losses,
        use_encoder=use_encoder,
        encoded_words=encoded_words,
    )
    if start is None and has_stalled(logged_losses):
        warnings.warn(STALLED_WARNING, stacklevel=2)
        return dataclasses.replace(model, converged=False)  # A flat loss would pass for converged.
    return model


def _as_corpus(data: Corpus | Iterable[Text], start: Start | None) -> Corpus:
    """Returns the corpus to train on. If `start` is a Model, its words come first."""
    if not isinstance(start, Model):
        return data if isinstance(data, Corpus) else Corpus.from_texts(data, _MIN_COUNT)
    if isinstance(data, Corpus):
        return warm_start.extend_vocabulary(start, data)
    # No word is dropped at first, because the model's words stay however rare they are here.
    corpus = Corpus.from_texts(data, min_count=1, tokenizer=start.tokenizer)
    min_count = start.provenance.read_with.get("min_count", _MIN_COUNT)
    corpus = dataclasses.replace(corpus, read_with={"min_count": min_count})
    return warm_start.extend_vocabulary(start, corpus, min_count)


def init(key: Array, data: Corpus, options: Options, *, start: Start | None = None) -> State:
    """Returns the state before training: equal weights, equal variances, and small random means.

        μ ~ U(±initial_scale·√(3/D))

    Args:
        key: A JAX random key. It also determines every batch.
        data: The corpus.
        options: With `split`, each word has one component until `finish`.
        start: A Model, or `(words, vectors)`, whose words begin at their vectors instead.

    Example:
        >>> corpus = Corpus.from_texts(["red wine and blue cheese"] * 9)
        >>> init(jax.random.key(0), corpus, Options.paper()).params.means.shape
        (5, 2, 50)
    """
    state = random_state(key, data, options)
    if start is None:
        return state
    return warm_start.apply_start(state, data, options, start)


def batches(key: Array, data: Corpus, options: Options) -> Iterator[Batch]:
    """Yields every epoch's batches, for a loop of your own around `step` or `batch_loss`.

    Args:
        key: A JAX random key, for the order, the subsampling and the negatives.
        data: The corpus.
        options: Its `epochs`, `window`, `batch_words` and the like apply.

    Example:
        >>> corpus = Corpus.from_texts(["red wine and blue cheese"] * 9)
        >>> next(batches(jax.random.key(0), corpus, Options(batch_words=64))).tokens.shape
        (2, 52)
    """
    corpus = without_repeats(data, options.max_repeats)
    sampler = Sampler(np.asarray(jax.random.key_data(key)), corpus, options)
    for number in range(options.epochs * chunks_per_epoch(corpus)):
        chunk = sampler.chunk(number)
        for step_number in range(sampler.steps):
            yield Batch(*(field[step_number] for field in chunk))


def finish(
    state: State,
    data: Corpus,
    options: Options,
    *,
    start: Start | None = None,
    losses: Iterable[float] = (),
    at_stage: StageCallback = ignore_stage,
    use_encoder: UseEncoder | None = None,
    encoded_words: Collection[str] | None = None,
    keep: Callable[[str, Callable[[], Any]], list[Any]] = keep_nothing,
) -> Model:
    """Turns a trained state into a Model: it adjusts means, splits words, and learns variances.

    The paper's preset does none of the three. The result depends on the arguments alone.

    Args:
        state: From `train` or `step`.
        data: The corpus that the state trained on.
        options: The options that it trained with. Those that apply after training may differ.
        start: As given to `init`.
        losses: The loss of each Progress from `train`, which decide `Model.converged`.
        at_stage: Called now and then with a stage's name and its share done, to show progress.
        use_encoder: As for `fit`.
        encoded_words: As for `fit`.
        keep: `keep(name, compute)` returns the arrays of `compute()`. If it stores them by name, a
            second call of `finish` resumes where the first was stopped.

    Example:
        >>> corpus, options = Corpus.from_texts(["red wine and blue cheese"] * 9), Options(dim=2)
        >>> finish(init(jax.random.key(0), corpus, options), corpus, options).senses("wine")
        {0: 1.0}
    """
    start_model = start if isinstance(start, Model) else None
    _require_matching_arguments(state, data, options, start_model)
    external = _external_encoder_for(data, options, start, use_encoder, encoded_words)
    _, why_left_out = _rows_to_encode(
        () if encoded_words is None else encoded_words, data, options.min_uses
    )
    if why_left_out:
        warnings.warn(f"The encoder leaves out some listed words. {why_left_out}", stacklevel=2)
    edited_equations = fingerprints.describe_edits(options.equations)

    def keep_first_hosts_arrays(name: str, compute: Callable[[], Any]) -> list[Any]:
        # Every host computes each stage, but a GPU sums in any order, so their results differ.
        return keep(name, lambda: from_first_process(list(compute())))

    stages = StageCallbacks(report=at_stage, keep=keep_first_hosts_arrays)
    corpus = without_repeats(data, options.max_repeats)
    counts = _total_counts(data, start_model)
    params = to_host(state.params)

    # 1. Adjust the means. A warm start's space is adjusted already, and stays as it is.
    if start_model is None:
        stages.report("adjusting the means", 0)
        (means,) = stages.keep("means", lambda: [adjust_means(params.means, corpus, options)])
        params = params._replace(means=means)
    # A word's specificity is its mean's length before splitting and learning variances. It is small
    # for a vague word such as "which", which `Model.most_ambiguous` then ranks lower.
    specificity = np.linalg.norm(params.means, axis=-1)

    # 2. Split each word into its senses.
    inventory = None
    if options.split:
        rng = np.random.default_rng([*to_host(state.key).tolist(), SPLITTING_STREAM])
        inherited = warm_start.inherited_senses(start_model, corpus, options)
        params, inventory = split_words(
            rng, params, corpus, counts, options, stages, external, inherited
        )
        specificity = np.repeat(specificity, options.components, axis=1)

    # 3. Learn variances that say which senses are broad.
    kinds = None
    if options.breadth:
        stages.report("learning the variances", 0)
        kinds = _find_all_kinds(params, corpus, counts, start_model)
        sense_counts = None if inventory is None else inventory.sizes
        params = entailment.learn_variances(params, sense_counts, corpus.words, counts, kinds)

    model = Model(
        words=corpus.words,
        counts=counts,
        params=params,
        provenance=Provenance(
            read_with=dict(corpus.read_with),
            settings=storable_settings(options, without=("energy_params",)),
            edited_equations=edited_equations,
        ),
        specificity=specificity,
        tokenizer=corpus.tokenizer,
        inventory=inventory,
        kinds=kinds,
        converged=_has_converged(list(losses), chunks_per_epoch(corpus)),
        energy_params=to_host(state.energy_params),
        encoder_name=_encoder_name(use_encoder),
        use_encoder=use_encoder,
    )
    return model if start_model is None else warm_start.inherit_records(model, start_model)


def _require_matching_arguments(
    state: State, data: Corpus, options: Options, start: Model | None
) -> None:
    word_count, components, _ = np.shape(state.params.means)
    require(
        word_count == len(data.words),
        f"The state has {word_count:,} words and the corpus {len(data.words):,}. "
        "Give finish the corpus that the state trained on.",
    )
    if options.split:
        require(
            components == 1,
            f"The state has {components} components, so it needs options with split=False.",
        )
    if start is not None:
        require(
            data.words[: len(start.words)] == start.words,
            "The corpus lacks the words of start. Use fit(start=), which joins the two "
            "vocabularies.",
        )


def _total_counts(corpus: Corpus, start: Model | None) -> np.ndarray:
    """Returns each word's count in this corpus and in the text behind the warm start."""
    counts = corpus.counts.copy()
    if start is None:
        return counts
    counts[: len(start.words)] += start.counts
    return np.maximum(counts, 1)  # A word that `start` only guessed has a count of 0.


def _find_all_kinds(
    params: Mixture, corpus: Corpus, counts: np.ndarray, start: Model | None
) -> entailment.Kinds:
    """Returns the (narrow, broad) pairs of the warm start, and then those of this corpus."""
    kinds = entailment.find_kinds(params.means, corpus, counts)
    if start is None or start.kinds is None:
        return kinds
    return np.hstack([start.kinds, kinds])


def _has_converged(chunk_losses: Sequence[float], epoch_chunks: int) -> bool | None:
    """Returns whether the last two epochs' mean losses are within 1%, or None with no losses."""
    if not chunk_losses:
        return None
    if len(chunk_losses) < 2 * epoch_chunks:
        return False
    previous = np.mean(chunk_losses[-2 * epoch_chunks : -epoch_chunks])
    last = np.mean(chunk_losses[-epoch_chunks:])
    return bool(abs(previous - last) <= _CONVERGED_CHANGE * abs(previous))


# An external encoder, such as a BERT, beside our context encoder


def check_encoder(
    data: Corpus,
    options: Options,
    start: Start | None,
    use_encoder: UseEncoder | None,
    encoded_words: Collection[str] | None,
) -> None:
    """Raises, before training, any error that `finish` would raise for the encoder or its words."""
    _external_encoder_for(data, options, start, use_encoder, encoded_words)


def _external_encoder_for(
    data: Corpus,
    options: Options,
    start: Start | None,
    use_encoder: UseEncoder | None,
    encoded_words: Collection[str] | None,
) -> ExternalEncoder | None:
    """Checks `use_encoder` and `encoded_words`, and returns the external encoder to use, if any.

    By default a warm start keeps its model's encoder, for the words that it encoded there.
    """
    if use_encoder is None and isinstance(start, Model) and start.encoder_name and options.split:
        use_encoder = external_encoder(start)
        was_encoded = None if start.inventory is None else start.inventory.is_external
        if encoded_words is None and was_encoded is not None:
            return ExternalEncoder(use_encoder, rows=np.flatnonzero(was_encoded))

    if use_encoder is None:
        require(
            encoded_words is None,
            "A list of words to encode needs an encoder. Give use_encoder or finish.encoder.",
        )
        return None
    require(callable(use_encoder), f"use_encoder must be a function, not {use_encoder!r}.")
    require(options.split, "An encoder finds senses after training, so it needs split=True.")
    if isinstance(start, Model) and start.encoder_name:
        require(
            start.encoder_name == _encoder_name(use_encoder)
            or start.encoder_name == legacy.describe(use_encoder),
            f"start was trained with the encoder {start.encoder_name}. Pass the same encoder.",
        )
    elif isinstance(use_encoder, bert.Encoder):
        use_encoder.require_suited_to(data.words)
    if encoded_words is None:
        return ExternalEncoder(use_encoder, rows=None)
    rows, why_left_out = _rows_to_encode(encoded_words, data, options.min_uses)
    require(rows, f"There is no word to encode. {why_left_out or 'The list is empty.'}")
    return ExternalEncoder(use_encoder, rows=np.array(rows))


def _rows_to_encode(words: Collection[str], corpus: Corpus, min_uses: int) -> tuple[list[int], str]:
    """Returns the rows of the `words` that are common enough to split, and why others are not."""
    require(not isinstance(words, str), "Give a list of words, not one string.")
    row_of = {word: row for row, word in enumerate(corpus.words)}
    rows = []
    rare = []
    unknown = []
    for word in dict.fromkeys(map(corpus.tokenizer.normalize, words)):
        if word not in row_of:
            unknown.append(word)
        elif corpus.counts[row_of[word]] < min_uses:
            rare.append(word)
        else:
            rows.append(row_of[word])

    reasons = []
    if unknown:
        reasons.append(f"Not in the vocabulary: {', '.join(unknown)}.")
    if rare:
        reasons.append(f"Rarer than min_uses={min_uses}, so not split: {', '.join(rare)}.")
    return rows, " ".join(reasons)


def _encoder_name(use_encoder: UseEncoder | None) -> str:
    """Returns what a model records of an encoder: its `name`, or else its code's fingerprint."""
    if use_encoder is None:
        return ""
    return getattr(use_encoder, "name", "") or fingerprints.describe(use_encoder)
