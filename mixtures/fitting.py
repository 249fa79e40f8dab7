"""From text to a Model: `init`, `train`, then the passes that `finish` makes."""

import dataclasses
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from embedcore import fingerprints, legacy
from embedcore.corpus import Corpus, without_repeats
from embedcore.device_arrays import from_first_process, to_host
from embedcore.errors import require
from embedcore.fingerprints import describe_edits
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
from mixtures.model import Model
from mixtures.options import Options
from mixtures.senses.inventory import UseEncoder
from mixtures.senses.split import External, split_words
from mixtures.training import step, warm_start
from mixtures.training.adjust_means import add_substitutes, well_trained, whiten
from mixtures.training.batches import Batch, Sampler, chunks_per_epoch
from mixtures.training.step import State, train
from mixtures.training.warm_start import Start
from mixtures.word_forms import pool_word_forms

_MIN_COUNT = 5
_CONVERGED = 0.01  # The share by which the loss may still fall in the last epoch.


def fit(
    key: Array,
    data: Corpus | Iterable[Text],
    options: Options | None = None,
    *,
    start: Start | None = None,
    use_encoder: UseEncoder | None = None,
    encoded_words: Collection[str] | None = None,
) -> Model:
    """Learns a mixture of Gaussians for each word. It is `init`, `train` and `finish`.

    Args:
        key: A JAX random key.
        data: A Corpus, or texts, of which words used under 5 times are dropped.
        options: By default our recipe, or that of `start`. `Options.paper()` is GM_KL.
        start: A Model to go on from, which keeps all of its words and gains the new ones. Or
            pre-trained `(words, vectors)`, from which the corpus's words begin.
        use_encoder: f(lists of tokens, the word's place in each) -> [uses, F], such as a
            `mixtures.bert.Encoder`. It tells senses apart in place of the small network.
        encoded_words: Those that `use_encoder` reads. By default all that may be split.

    Example:
        >>> texts = ["red wine and blue cheese"] * 9
        >>> fit(jax.random.key(0), texts, Options(dim=2, epochs=1))
        <mixtures.Model: 5 words, 5 components of 2 dimensions>
    """
    if isinstance(start, Model):
        start.provenance.require_user_functions(options)
    options = options or (Options() if start is None else Options(**warm_start.settings_of(start)))
    corpus = corpus_for(data, start)
    encoding: dict[str, Any] = {"use_encoder": use_encoder, "encoded_words": encoded_words}
    external_of(corpus, options, start, **encoding)  # Refuses bad ones before the long work.
    state, losses = init(key, corpus, options, start=start), []
    finer_losses: list[float] = []
    for state, progress in train(state, corpus, options):  # noqa: B007, B020
        losses.append(progress.loss)
        finer_losses += progress.log["loss"]
    model = finish(state, corpus, options, start=start, losses=losses, **encoding)
    if start is None and has_stalled(finer_losses):
        warnings.warn(STALLED_WARNING, stacklevel=2)
        return dataclasses.replace(model, converged=False)  # A flat loss would pass for settled.
    return model


def corpus_for(data: Corpus | Iterable[Text], start: Start | None = None) -> Corpus:
    """What to train on. After a Model, it has that model's words first."""
    if not isinstance(start, Model):
        return data if isinstance(data, Corpus) else Corpus.from_texts(data, _MIN_COUNT)
    if isinstance(data, Corpus):
        return warm_start.with_words_of(start, data)
    min_count = start.provenance.read_with.get("min_count", _MIN_COUNT)
    corpus = Corpus.from_texts(data, 1, tokenizer=start.tokenizer)
    corpus = dataclasses.replace(corpus, read_with={"min_count": min_count})
    return warm_start.with_words_of(start, corpus, min_count)


def init(key: Array, data: Corpus, options: Options, *, start: Start | None = None) -> State:
    """The state before training: equal weights, equal variances, and small random means.

        μ ~ U(±initial_scale·√(3/D))

    Args:
        key: A JAX random key. Every batch follows from it too.
        data: The corpus.
        options: With `split`, each word has one component until `finish`.
        start: A Model, or `(words, vectors)`, whose words begin at their vectors instead.

    Example:
        >>> corpus = Corpus.from_texts(["red wine and blue cheese"] * 9)
        >>> init(jax.random.key(0), corpus, Options.paper()).params.means.shape
        (5, 2, 50)
    """
    state = step.random_state(key, data, options)
    return state if start is None else warm_start.started(state, data, options, start)


def batches(key: Array, data: Corpus, options: Options) -> Iterator[Batch]:
    """Every epoch's batches, for a loop of your own around `step` or `batch_loss`.

    Args:
        key: A JAX random key, for the order, the subsampling and the negatives.
        data: The corpus.
        options: Its `epochs`, `window`, `batch_words` and the like apply.

    Example:
        >>> corpus = Corpus.from_texts(["red wine and blue cheese"] * 9)
        >>> next(batches(jax.random.key(0), corpus, Options(batch_words=64))).tokens.shape
        (2, 52)
    """
    data = without_repeats(data, options.max_repeats)
    sampler = Sampler(np.asarray(jax.random.key_data(key)), data, options)
    for number in range(options.epochs * chunks_per_epoch(data)):
        yield from map(Batch._make, zip(*sampler.chunk(number), strict=True))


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
    """The Model of a trained state: adjusts the means, splits the words, and fits the variances.

    The paper's preset does none of the three. The result follows from the arguments alone.

    Args:
        state: From `train` or `step`.
        data: The corpus that it trained on.
        options: Those that it trained with, but for any that apply after training.
        start: As given to `init`.
        losses: Of each Progress from `train`, by which the Model says if it `converged`.
        at_stage: Called now and then with a stage's name and its share done, to show progress.
        use_encoder: As for `fit`, with `encoded_words`.
        keep: Called with a name and a function, for the arrays that the function returns. One that
            stores them lets a second call go on where the first was stopped.

    Example:
        >>> corpus, options = Corpus.from_texts(["red wine and blue cheese"] * 9), Options(dim=2)
        >>> finish(init(jax.random.key(0), corpus, options), corpus, options).senses("wine")
        {0: 1.0}
    """
    earlier = start if isinstance(start, Model) else None
    _require_fitting(state, data, options, earlier)
    edited_equations = describe_edits(options.equations)
    params, key, energy_params = to_host((state.params, state.key, state.energy_params))

    def keep_one_copy(name: str, compute: Callable[[], Any]) -> list[Any]:
        # Each host computes a stage for itself, and a GPU's sums come in any order.
        return keep(name, lambda: from_first_process(list(compute())))

    counts, inventory, kinds = data.counts.copy(), None, None
    stages = StageCallbacks(at_stage, keep_one_copy)
    external = external_of(data, options, start, use_encoder, encoded_words)
    data = without_repeats(data, options.max_repeats)
    if earlier:  # Its space is adjusted already, and stays as it is.
        counts[: len(earlier.words)] += earlier.counts
        counts = np.maximum(counts, 1)
    else:
        at_stage("adjusting the means", 0)
        (means,) = stages.keep("means", lambda: [adjust_means(params.means, data, options)])
        params = params._replace(means=means)
    specificity = np.linalg.norm(params.means, axis=-1)

    if options.split:
        settled = warm_start.settled_senses(earlier, data, options) if earlier else {}
        rng = np.random.default_rng([*key.tolist(), 2])
        before = earlier.inventory if earlier else None
        params, inventory = split_words(
            rng, params, data, counts, options, stages, external, before, settled
        )
        specificity = np.repeat(specificity, options.components, axis=1)

    if options.breadth:
        at_stage("learning the variances", 0)
        kinds = entailment.find_kinds(params.means, data, counts)
        if earlier and earlier.kinds is not None:
            kinds = np.hstack([earlier.kinds, kinds])
        sizes = inventory and inventory.sizes
        params = entailment.learn_variances(params, sizes, data.words, counts, kinds)

    read_with = {**(earlier.provenance.read_with if earlier else {}), **data.read_with}
    settings = storable_settings(options, without=("energy_params",))
    return Model(
        words=data.words,
        counts=counts,
        params=params,
        provenance=Provenance(read_with, settings, edited_equations),
        specificity=specificity,
        tokenizer=data.tokenizer,
        inventory=inventory,
        kinds=kinds,
        converged=has_converged(list(losses), chunks_per_epoch(data)),
        energy_params=energy_params,
        sense_names=earlier.sense_names if earlier else {},
        merged=earlier.merged if earlier else (),
        encoder_name=_name_of(use_encoder) or (earlier.encoder_name if earlier else ""),
        use_encoder=use_encoder or (earlier.use_encoder if earlier else None),
    )


def external_of(
    data: Corpus,
    options: Options,
    start: Start | None,
    use_encoder: Any,
    encoded_words: Collection[str] | None,
) -> External | None:
    if use_encoder is None and isinstance(start, Model) and start.encoder_name and options.split:
        # It goes on reading the words that it read.
        use_encoder = start.use_encoder or bert.remembered(start.encoder_name)
        is_external = start.inventory.is_external if start.inventory else None
        if encoded_words is None and is_external is not None:
            return External(use_encoder, np.flatnonzero(is_external))
    if use_encoder is None:
        require(encoded_words is None, "A list of words to encode needs an encoder.")
        return None
    require(callable(use_encoder), f"use_encoder must be a function, not {use_encoder!r}.")
    require(options.split, "An encoder finds senses after training, so it needs split=True.")
    before = getattr(start, "encoder_name", "")
    require(
        before in ("", _name_of(use_encoder)) or before == legacy.describe(use_encoder),
        f"start reads uses with {before}. Give that one.",
    )
    if encoded_words is None:
        return External(use_encoder)
    require(not isinstance(encoded_words, str), "Give a list of words, not one string.")
    rows = {
        word: row for row, word in enumerate(data.words) if data.counts[row] >= options.min_uses
    }
    wanted = dict.fromkeys(map(data.tokenizer.normalize, encoded_words))
    rare = [word for word in wanted if word not in rows]
    message = f"{len(rare)} of the words to encode, such as {rare[:3]}, are rarer than min_uses."
    require(len(rare) < len(wanted), f"{message} Lower it, or list commoner words.")
    if rare:
        warnings.warn(f"{message} They keep one sense.", stacklevel=3)
    return External(use_encoder, np.array([rows[word] for word in wanted if word in rows]))


def _name_of(use_encoder: Any) -> str:
    return (
        use_encoder
        and (getattr(use_encoder, "name", "") or fingerprints.describe(use_encoder))
        or ""
    )


def adjust_means(means: np.ndarray, data: Corpus, options: Options) -> np.ndarray:
    if options.whitening:
        means = whiten(means, well_trained(data.counts), options.whitening)
    if options.substitutes and options.split:
        means = add_substitutes(means, data, options.substitutes)
    if options.word_forms:
        means = pool_word_forms(means, data.words, data.counts, options.word_forms)
    return means


def has_converged(losses: list[float], an_epoch: int) -> bool | None:
    """Whether the last epoch's mean loss was within 1% of the one before. None if unknown."""
    if len(losses) < 2 * an_epoch:
        return False if losses else None
    before, last = np.reshape(losses[-2 * an_epoch :], (2, -1)).mean(axis=1)
    return bool(abs(before - last) <= _CONVERGED * abs(before))


def _require_fitting(state: State, data: Corpus, options: Options, earlier: Model | None) -> None:
    words, components, _ = np.shape(state.params.means)
    require(
        words == len(data.words),
        f"The state has {words:,} words and the corpus {len(data.words):,}. "
        "Give finish the corpus that the state trained on.",
    )
    require(
        components == 1 or not options.split,
        f"The state has {components} components, so it needs options with split=False.",
    )
    require(
        earlier is None or data.words[: len(earlier.words)] == earlier.words,
        "The corpus lacks the words of start. Use fit(start=), which joins the two vocabularies.",
    )
