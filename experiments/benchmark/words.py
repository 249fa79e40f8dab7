"""Measurements of the mixtures trainer and of gensim's skip-gram."""

import collections
import functools
import tempfile
import time
from pathlib import Path

import jax
import joblib
import numpy as np

import mixtures
from configs.text8 import get_config
from embedcore.mesh import device_mesh
from experiments.benchmark import generated
from experiments.benchmark.isolation import Figures, best_of, timed
from experiments.data.corpora import load_corpus
from experiments.data.sources import locate
from mixtures import baselines
from mixtures.training.loop import feed
from mixtures.training.objective import window_weights
from mixtures.training.sampling import (
    ACCELERATOR_BATCH,
    RUN,
    Sampler,
    subsampling_threshold,
    words_per_epoch,
)


def _own_energy(word: mixtures.Mixture, context: mixtures.Mixture) -> jax.Array:
    """GM_KL's energy as a user would give it, so that it trains by the plain equations."""
    return -mixtures.kl_approx(word, context)


RECIPES = {
    "spherical": mixtures.Options(),
    "diagonal": mixtures.Options(covariance="diagonal"),
    "the paper's preset": mixtures.PAPER,
    "spherical, by the plain equations": mixtures.Options(energy=_own_energy),
    "the paper's preset, by the plain equations": mixtures.Options.paper(energy=_own_energy),
}
_TAGGED_TOKENS = 1_000_000
_FED_CHUNKS = 40


def data_setting(data: str) -> str:
    return "path" if Path(data).exists() else "name"


def default_data() -> str:
    """wikispeedia, or `sample` if that can't be had."""
    return str(locate(get_config().data, "wikispeedia", ["wikispeedia"]).data_set)


def load(data: str) -> mixtures.Corpus:
    config = get_config().data
    config[data_setting(data)] = data
    return load_corpus(config, config.default)[0]


def training_rate(corpus: mixtures.Corpus, options: mixtures.Options, limit: float = 20) -> Figures:
    """Over about `limit` seconds, after the first chunk."""
    state = mixtures.init(jax.random.key(0), corpus, options)
    times, pairs = [time.perf_counter()], []
    for _, progress in mixtures.train(state, corpus, options):
        times.append(time.perf_counter())
        pairs.append(progress.work)
        if len(pairs) > 2 and times[-1] - times[1] > limit:
            break
    seconds = times[-1] - times[1]
    rate = sum(pairs[1:]) / seconds
    chunks_in_epoch = progress.total / options.epochs
    words = words_per_epoch(corpus, options) * (len(pairs) - 1) / chunks_in_epoch / seconds
    figures = {
        "pairs/s": rate,
        "words/s": words,
        "compile s": max(0, times[1] - times[0] - pairs[0] / rate),
    }
    if options.covariance == "spherical":  # Its matrix product, and the two of its gradient.
        cells = options.trained_components * (RUN + 2 * options.window + options.negatives)
        figures["flops"] = words * 3 * 2 * cells * options.dim
    return figures


def gm_kl_rate(data: str, options: mixtures.Options) -> Figures:
    return training_rate(load(data), options)


def skip_gram_rate(data: str) -> Figures:
    corpus = load(data)
    ours = mixtures.Options()
    subsample = subsampling_threshold(corpus.counts, ours.subsample, ours.least_kept)
    model = baselines.untrained_skip_gram(corpus, subsample, joblib.cpu_count())
    with baselines.as_file(corpus) as path:
        seconds, kept = timed(lambda: baselines.train_skip_gram(model, corpus, path, epochs=1))
    # A window drawn from 1 to 10 on either side holds 11 words on average.
    return {"pairs/s": kept * (baselines.WINDOW + 1) / seconds, "words/s": kept / seconds}


def tagging_rate(data: str) -> Figures:
    """From texts to tags, with a model of one epoch: the rate depends little on its quality."""
    corpus = load(data)
    model = mixtures.fit(jax.random.key(0), corpus, mixtures.Options(epochs=1))
    words, tokens = np.array(corpus.words, object), corpus.tokens[:_TAGGED_TOKENS]
    texts = [" ".join(words[part]) for part in np.array_split(tokens, 1 + len(tokens) // 100)]
    model.tag(texts[0])
    seconds, _ = timed(lambda: collections.deque(model.tag_all(texts), maxlen=0))
    return {"tokens/s": len(tokens) / seconds}


def generated_epoch(tokens: int, words: int) -> Figures:
    """One epoch to a finished model, compilation included, and a query of that model."""
    with tempfile.TemporaryDirectory() as folder:
        corpus = generated.corpus(tokens, words, Path(folder))
        fit = functools.partial(mixtures.fit, jax.random.key(0), corpus, mixtures.Options(epochs=1))
        seconds, model = timed(fit)
    return {"s": seconds, "query s": best_of(5, lambda: model.most_similar("w1", 0))}


def generated_rate(tokens: int, words: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        corpus = generated.corpus(tokens, words, Path(folder))
        return training_rate(corpus, mixtures.Options(epochs=3))


def feeding_rate(corpus: mixtures.Corpus) -> float:
    """The pairs a second that the host samples and hands to the devices, with no training."""
    options = mixtures.Options(batch_words=ACCELERATOR_BATCH)
    sampler = Sampler(np.zeros(2, np.uint32), corpus, options)
    weigh = jax.vmap(jax.vmap(functools.partial(window_weights, options=options)))
    first = sampler.chunk(0)
    pairs = int(np.count_nonzero(jax.jit(weigh)(first.documents, first.reach)))
    chunks = map(jax.block_until_ready, feed(sampler, range(_FED_CHUNKS), device_mesh()))
    return pairs * _FED_CHUNKS / timed(lambda: collections.deque(chunks, maxlen=0))[0]


def sampler_rate(data: str) -> Figures:
    return {"pairs/s": feeding_rate(load(data))}
