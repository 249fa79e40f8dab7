"""The baselines, against scikit-learn and SciPy."""

import dataclasses

import numpy as np
import pytest
from scipy import linalg
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics.pairwise import cosine_similarity

import facets
from embedcore.errors import InputError
from facets import baselines
from facets.evaluation import (
    Embedding,
    classify,
    induction_precision,
    make_task,
)


def test_lsa_is_the_truncated_svd_of_tf_idf(planted):
    tfidf = TfidfTransformer(sublinear_tf=True).fit_transform(planted.data.counts).toarray()
    expected = cosine_similarity(tfidf @ linalg.svd(tfidf)[2][:9].T)
    found = baselines.lsa(planted.data, 9)
    np.testing.assert_allclose(found @ found.T, expected, atol=0.01)


def test_mds_is_classical_scaling_of_ppmi_angles(planted, monkeypatch):
    counts = planted.data.counts[:40].toarray().astype(np.float64)
    counts = counts[:, counts.any(axis=0)]
    ppmi = np.log(np.maximum(counts * counts.sum() / np.outer(counts.sum(1), counts.sum(0)), 1))
    squares = (2 / np.pi * np.arccos(cosine_similarity(ppmi).clip(0, 1))) ** 2
    centring = np.eye(40) - 1 / 40
    values, axes = linalg.eigh(-centring @ squares @ centring / 2, subset_by_index=[35, 39])
    found = baselines.mds(facets.Data.from_counts(counts), 5)
    np.testing.assert_allclose(found @ found.T, axes * values @ axes.T, atol=1e-3)

    monkeypatch.setattr(baselines, "_MDS_ENTITIES", 300)
    with pytest.raises(InputError, match="up to 300 entities, not 301"):
        baselines.mds(planted.data)


def test_glove_learns_a_planted_attribute(planted):
    task = make_task(planted.labels["place"][:300], min_members=10)
    # log x can't tell a count of 1 from none.
    data = dataclasses.replace(planted.data, counts=3 * planted.data.counts)
    embedding = Embedding.from_vectors(baselines.glove(data, 10))
    assert classify(embedding, task, ["SVM"])["SVM"].test.mean() > 0.9


@pytest.mark.parametrize("clustering", ["agglomerative", "hdbscan"])
def test_incremental_facets_rotate_one_attribute_into_the_first_block(planted, clustering):
    vectors = baselines.lsa(planted.data, 10)
    rotated = baselines.incremental_facets(vectors, planted.data, clustering, facets=2)
    centred = vectors - vectors.mean(axis=0)
    np.testing.assert_allclose(cosine_similarity(rotated), cosine_similarity(centred), atol=1e-4)
    first = Embedding.from_vectors(rotated[:, :5])
    tasks = (make_task(classes[:300], min_members=10) for classes in planted.labels.values())
    worse, better = sorted(induction_precision(first, task).mean() for task in tasks)
    assert better > 0.85 and worse < 0.6
