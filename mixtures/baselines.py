"""gensim's skip-gram on the very tokens that we train on, and plain vectors as a Model."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from embedcore.corpus import Corpus
from mixtures.bounds import Mixture
from mixtures.model import Model
from mixtures.options import Options
from mixtures.training.fitting import adjust_means

WINDOW = 10
SUBSAMPLE = 1e-4
_LONGEST_SENTENCE = 10_000  # gensim drops what follows.
_ADJUSTMENTS = Options(whitening=0.375, word_forms=4.0)  # Tuned for skip-gram on MEN and MT-771.


def as_model(words: Sequence[str], vectors: np.ndarray, counts: np.ndarray | None = None) -> Model:
    """One component of variance 1 per word. Without counts, the words' order stands for them."""
    size = len(words)
    if counts is None:
        counts = 10 * size // np.arange(1, size + 1) + np.arange(size)[::-1]
    zeros = np.zeros((size, 1), np.float32)
    return Model(tuple(words), counts, Mixture(zeros, vectors[:, None], zeros[..., None]))


@contextlib.contextmanager
def as_file(corpus: Corpus) -> Iterator[str]:
    """The corpus, a document a line. gensim trains fastest from a file, outside Python."""
    words = np.array(corpus.words, object)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "corpus.txt")
        with path.open("w", encoding="utf-8") as file:
            for first, end in zip([0, *corpus.ends[:-1]], corpus.ends, strict=True):
                for start in range(first, end, _LONGEST_SENTENCE):
                    tokens = corpus.tokens[start : min(end, start + _LONGEST_SENTENCE)]
                    file.write(" ".join(words[tokens]) + "\n")
        yield str(path)


def untrained_skip_gram(corpus: Corpus, subsample: float, workers: int, seed: int = 0) -> Any:
    from gensim.models import Word2Vec

    model = Word2Vec(
        vector_size=100, sg=1, window=WINDOW, negative=5, min_count=1,
        sample=subsample, workers=workers, seed=seed,
    )  # fmt: skip
    model.build_vocab_from_freq(dict(zip(corpus.words, corpus.counts.tolist(), strict=True)))
    return model


def from_gensim(skip_gram: Any, corpus: Corpus) -> Model:
    return as_model(corpus.words, skip_gram.wv[list(corpus.words)], corpus.counts)


def train_skip_gram(skip_gram: Any, corpus: Corpus, path: str, epochs: int) -> int:
    """Returns how many words subsampling kept. `path` is from `as_file`."""
    return skip_gram.train(corpus_file=path, total_words=len(corpus.tokens), epochs=epochs)[0]


def fit_skip_gram(corpus: Corpus, workers: int, seed: int = 0) -> Model:
    """100 dimensions, window 10, 5 negatives, subsampling at 1e-4 and 5 epochs."""
    skip_gram = untrained_skip_gram(corpus, SUBSAMPLE, workers, seed)
    with as_file(corpus) as path:
        train_skip_gram(skip_gram, corpus, path, epochs=5)
    return from_gensim(skip_gram, corpus)


def adjusted(skip_gram: Model, corpus: Corpus) -> Model:
    """With our whitening and pooling of word forms, which need no mixture."""
    means = adjust_means(np.asarray(skip_gram.params.means), corpus, _ADJUSTMENTS)
    return as_model(corpus.words, means[:, 0], corpus.counts)
