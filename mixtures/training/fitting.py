"""From text to a Model: `init`, `train`, then the adjustments that `finish` makes."""

import dataclasses
from collections.abc import Iterable, Iterator

import jax
import numpy as np
from jaxtyping import Array

from embedcore.corpus import Corpus
from embedcore.mesh import to_host
from embedcore.search import top_k
from mixtures.model import Model
from mixtures.options import Options
from mixtures.training.breadth import fit_breadth
from mixtures.training.loop import train
from mixtures.training.sampling import Batch, Sampler, chunks_per_epoch
from mixtures.training.steps import State, init
from mixtures.training.whitening import whiten
from mixtures.training.word_forms import pool_word_forms

_WELL_TRAINED_WORDS = 20_000  # The commonest, whose means set the centre and the covariance.


def fit(key: Array, data: Corpus | Iterable[str], options: Options | None = None) -> Model:
    """Trains on a Corpus, or on a list of texts with `min_count` 5."""
    corpus = data if isinstance(data, Corpus) else Corpus.from_texts(data)
    options = options or Options()
    state = init(key, corpus, options)
    for state, _ in train(state, corpus, options):  # noqa: B007, B020
        pass
    return finish(state, corpus, options)


def batches(key: Array, data: Corpus, options: Options) -> Iterator[Batch]:
    """Every epoch's batches, for a loop of your own around `step`."""
    sampler = Sampler(np.asarray(jax.random.key_data(key)), data, options)
    for number in range(options.epochs * chunks_per_epoch(data)):
        yield from map(Batch._make, zip(*sampler.chunk(number), strict=True))


def finish(state: State, data: Corpus, options: Options) -> Model:
    """The Model of a trained state. The paper's preset adjusts nothing."""
    params = to_host(state.params)
    means = adjust_means(params.means, data, options)
    params = params._replace(means=means)
    if options.breadth:
        params = fit_breadth(params, data)
    specificity = np.linalg.norm(means, axis=-1)
    return Model(data.words, data.counts, params, dataclasses.asdict(options), specificity)


def adjust_means(means: np.ndarray, data: Corpus, options: Options) -> np.ndarray:
    if options.whitening:
        means = whiten(means, top_k(data.counts, _WELL_TRAINED_WORDS), options.whitening)
    if options.word_forms:
        means = pool_word_forms(means, data.words, data.counts, options.word_forms)
    return means
