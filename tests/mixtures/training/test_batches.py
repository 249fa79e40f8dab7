import dataclasses

import jax
import numpy as np
import pytest

from mixtures import PAPER, Corpus, batches
from mixtures.training import batches as sampling
from mixtures.training.batches import NO_DOCUMENT, RUN


def stacked(corpus, **changes):
    every = batches(jax.random.key(0), corpus, dataclasses.replace(PAPER, **changes))
    return sampling.Batch(*map(np.concatenate, zip(*every, strict=True)))


def trained(batch):
    middle = np.s_[:, PAPER.window : PAPER.window + RUN]
    return batch.tokens[middle][batch.documents[middle] != NO_DOCUMENT]


def test_an_epoch_trains_each_token_once_and_never_joins_two_documents(monkeypatch):
    monkeypatch.setattr(sampling, "_CHUNK_TOKENS", 2048)
    monkeypatch.setattr(sampling, "_BLOCK_TOKENS", 16)
    size, ends = 6000, np.array([1, 700, 701, 3333, 6000])
    corpus = Corpus(tuple(map(str, range(size))), np.ones(size, int), np.arange(size), ends)

    batch = stacked(corpus, epochs=1, subsample=0.0)

    assert sorted(trained(batch)) == list(range(size))
    joined = (np.diff(batch.documents) == 0) & (batch.documents[:, 1:] != NO_DOCUMENT)
    assert set(np.diff(batch.tokens)[joined]) == {1}
    assert not set(batch.tokens[:, 1:][joined]) & set(ends)
    assert joined.sum() > size


def test_subsampling_negatives_and_windows_follow_their_distributions():
    counts = np.array([40_000, 8_000, 2_000, 50])
    tokens = np.random.default_rng(0).permutation(np.repeat(np.arange(4), counts))
    corpus = Corpus(tuple("abcd"), counts, tokens, np.array([len(tokens)]))
    ratio = 0.01 / (counts / counts.sum())

    batch = stacked(corpus, epochs=8, subsample=0.01)

    def shares(values):
        return np.bincount(values.ravel()) / values.size

    kept = np.bincount(trained(batch)) / counts / 8
    assert kept == pytest.approx(np.minimum(1, ratio**0.5 + ratio), rel=0.02)
    assert shares(batch.negatives) == pytest.approx(counts**0.75 / sum(counts**0.75), abs=0.005)
    assert shares(batch.reach) == pytest.approx([0] + [0.1] * 10, abs=0.005)
