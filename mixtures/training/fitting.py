"""From text to a Model: `init`, `train`, then the passes that `finish` makes."""

import dataclasses
from collections.abc import Iterable, Iterator

import jax
import numpy as np
from jaxtyping import Array

from embedcore import functions
from embedcore.corpus import Corpus
from embedcore.errors import require
from embedcore.mesh import to_host
from embedcore.progress import AtStage, ignore_stage
from embedcore.repeats import without_repeats
from embedcore.text import Text
from mixtures.model import Model
from mixtures.options import Options
from mixtures.training import breadth, steps
from mixtures.training import start as starting
from mixtures.training.loop import train
from mixtures.training.sampling import Batch, Sampler, chunks_per_epoch
from mixtures.training.splitting import split_words
from mixtures.training.start import Start
from mixtures.training.steps import State
from mixtures.training.substitutes import add_substitutes
from mixtures.training.whitening import well_trained, whiten
from mixtures.training.word_forms import pool_word_forms

_MIN_COUNT = 5
_CONVERGED = 0.01  # The share by which the loss may still fall in the last epoch.


def fit(
    key: Array,
    data: Corpus | Iterable[Text],
    options: Options | None = None,
    *,
    start: Start | None = None,
) -> Model:
    """Learns a mixture of Gaussians for each word. It is `init`, `train` and `finish`.

    Args:
        key: A JAX random key.
        data: A Corpus, or texts, of which words used under 5 times are dropped.
        options: By default our recipe, or that of `start`. `Options.paper()` is GM_KL.
        start: A Model to go on from, which keeps all of its words and gains the new ones. Or
            pre-trained `(words, vectors)`, from which the corpus's words begin.

    Example:
        >>> texts = ["red wine and blue cheese"] * 9
        >>> fit(jax.random.key(0), texts, Options(dim=2, epochs=1))
        <mixtures.Model: 5 words, 5 components of 2 dimensions>
    """
    options = options or (Options() if start is None else starting.options_of(start))
    corpus = corpus_for(data, start)
    state, losses = init(key, corpus, options, start=start), []
    for state, progress in train(state, corpus, options):  # noqa: B007, B020
        losses.append(progress.loss)
    return finish(state, corpus, options, start=start, losses=losses)


def corpus_for(data: Corpus | Iterable[Text], start: Start | None = None) -> Corpus:
    """What to train on. After a Model, it has that model's words first."""
    if not isinstance(start, Model):
        return data if isinstance(data, Corpus) else Corpus.from_texts(data, _MIN_COUNT)
    if isinstance(data, Corpus):
        return starting.with_words_of(start, data)
    corpus = Corpus.from_texts(data, 1, tokenizer=start.tokenizer)
    return starting.with_words_of(start, corpus, _MIN_COUNT)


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
    state = steps.random_state(key, data, options)
    return state if start is None else starting.started(state, data, options, start)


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
    at_stage: AtStage = ignore_stage,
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

    Example:
        >>> corpus, options = Corpus.from_texts(["red wine and blue cheese"] * 9), Options(dim=2)
        >>> finish(init(jax.random.key(0), corpus, options), corpus, options).senses("wine")
        {0: 1.0}
    """
    earlier = start if isinstance(start, Model) else None
    _require_fitting(state, data, options, earlier)
    params, contexts, key = to_host((state.params, state.contexts, state.key))
    counts, inventory, kinds = data.counts.copy(), None, None
    data = without_repeats(data, options.max_repeats)
    if earlier:  # Its space is adjusted already, and stays as it is.
        counts[: len(earlier.words)] += earlier.counts
        counts = np.maximum(counts, 1)
    else:
        at_stage("adjusting the means", 0)
        shared = options.context_share * contexts.means if contexts and options.split else 0
        params = params._replace(means=adjust_means(params.means + shared, data, options))
    specificity = np.linalg.norm(params.means, axis=-1)

    if options.split:
        encoder = earlier.inventory.encoder if earlier and earlier.inventory else None
        settled = starting.settled_senses(earlier, data, options) if earlier else {}
        rng = np.random.default_rng([*key.tolist(), 2])
        params, inventory = split_words(
            rng, params, data, counts, options, encoder, settled, at_stage
        )
        specificity = np.repeat(specificity, options.components, axis=1)

    if options.breadth:
        at_stage("fitting the variances", 0)
        kinds = breadth.find_kinds(params.means, data, counts, options.split)
        if earlier and earlier.kinds is not None:
            kinds = np.hstack([earlier.kinds, kinds])
        if inventory:
            params = breadth.sense_breadth(params, inventory.sizes, data.words, counts, kinds)
        else:
            params = breadth.word_breadth(params, data.words, counts, kinds)

    settings = {
        name: functions.describe(value) if callable(value) else value
        for name, value in dataclasses.asdict(options).items()
    }
    converged = has_converged(list(losses), chunks_per_epoch(data))
    extras = specificity, data.tokenizer, inventory, kinds, converged
    return Model(data.words, counts, params, settings, *extras)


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
