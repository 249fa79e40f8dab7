"""Whether this machine's devices train the models that its CPU does."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

import facets
import mixtures
from embedcore.search import unit_rows
from experiments.benchmark import planted
from mixtures.training.sampling import ACCELERATOR_BATCH

_TEXTS = 2000
_COMPARED_ROWS = 500
_BATCHES = (ACCELERATOR_BATCH, 512)  # Words a step: the usual ones of each kind of device.


class Fits(NamedTuple):
    facet_loss: float
    entity_cosines: np.ndarray  # [K, rows, rows]
    sense_losses: np.ndarray  # [batches]
    word_cosines: np.ndarray  # [batches, rows, rows]
    sense_counts: np.ndarray


class Check(NamedTuple):
    name: str
    found: float
    least: float

    @property
    def passed(self) -> bool:
        return self.found >= self.least


def fit_both(shrink: int = 1) -> Fits:
    key, texts = jax.random.key(0), planted.texts(max(_TEXTS // shrink, 100))
    data, options = facets.Data.from_texts(texts), facets.Options(experts=2, total_dim=24)
    *_, (state, last_epoch) = facets.train(facets.init(key, data, options), data, options)
    entities = facets.finish(state, data, options)

    corpus, losses, cosines = mixtures.Corpus.from_texts(texts), [], []
    for size in _BATCHES:
        recipe = mixtures.Options(dim=24, batch_words=max(size // shrink, 256))
        *_, (trained, last) = mixtures.train(mixtures.init(key, corpus, recipe), corpus, recipe)
        losses.append(last.loss)
        cosines.append(_cosines(np.asarray(trained.params.means)[:, 0]))
    words = mixtures.finish(trained, corpus, recipe)
    return Fits(
        last_epoch.loss,
        np.stack([_cosines(entities.facet(facet)) for facet in range(options.experts)]),
        np.array(losses),
        np.stack(cosines),
        np.array([len(words.senses(word)) for word in words.words]),
    )


def _cosines(vectors: np.ndarray) -> np.ndarray:
    points = unit_rows(vectors[:_COMPARED_ROWS])
    return points @ points.T


def fit_both_on_cpu(shrink: int = 1) -> Fits:
    """In a new process, because JAX chooses its platform once."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_on_one_cpu_device, shrink).result()


def _on_one_cpu_device(shrink: int) -> Fits:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1)
    return fit_both(shrink)


def compare(here: Fits, cpu: Fits) -> list[Check]:
    """Each figure is 1 for equal fits. Rounding alone stays above the limits."""

    def ratio(one: Any, other: Any) -> float:
        return float(np.min([one / other, other / one]))

    def correlation(one: np.ndarray, other: np.ndarray) -> float:
        return float(np.corrcoef(one.ravel(), other.ravel())[0, 1])

    by_facet = np.min([*map(correlation, here.entity_cosines, cpu.entity_cosines)])
    by_word = float(np.min([*map(correlation, here.word_cosines, cpu.word_cosines)]))
    split_alike = float(np.mean(here.sense_counts == cpu.sense_counts))
    return [
        Check("Facets: ratio of the last losses", ratio(here.facet_loss, cpu.facet_loss), 0.99),
        Check("Facets: correlation of entities' cosines, in the worst", float(by_facet), 0.98),
        Check("Senses: ratio of the last losses", ratio(here.sense_losses, cpu.sense_losses), 0.99),
        Check("Senses: correlation of words' cosines", by_word, 0.98),
        Check("Senses: share of words with as many senses", split_alike, 0.9),
    ]
