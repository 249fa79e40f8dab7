"""The mixture over a word's uses: its EM, and its number of senses."""

import jax
import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from embedcore.arrays import unit_rows
from mixtures import Options
from mixtures.senses import em

fit_senses = jax.jit(em.fit_senses, static_argnums=2)
COUNT = 300


def planted(sizes, centres=None):
    rng = np.random.default_rng(0)
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    centres = np.eye(60) if centres is None else centres
    return truth, unit_rows(centres[truth] + 0.2 * rng.normal(size=(COUNT, 60))).astype("f")


def senses_of(points, passages=None, **settings):
    weights = em.use_weights(np.arange(COUNT) if passages is None else passages)
    return np.asarray(fit_senses(points, weights, Options(**settings))).argmax(axis=0)


def joint(weights, means, variance, points):
    return np.stack(
        [
            np.log(weight) + multivariate_normal(np.float64(mean), variance).logpdf(points)
            for weight, mean in zip(weights, means, strict=True)
        ]
    )


@pytest.mark.parametrize("sizes", [[300], [200, 100], [150, 100, 50], [90, 80, 70, 60], [296, 4]])
def test_it_finds_the_planted_number(sizes):
    truth, points = planted(sizes)
    found, expected = senses_of(points), truth * (min(sizes) > 4)  # Four uses make no sense.
    assert found.max() == expected.max() and np.mean(found == expected) > 0.98


def test_the_number_is_bounded_and_follows_the_likeness():
    assert senses_of(planted([150, 100, 50])[1], components=2).max() == 1
    _, points = planted([150, 150], unit_rows(np.eye(60)[:2] + np.eye(60)[2]))  # A cosine of ½.
    assert (senses_of(points).max(), senses_of(points, sense_likeness=0.8).max()) == (0, 1)


def test_one_passage_makes_no_sense_and_a_word_that_occurs_anywhere_stays_whole():
    truth, points = planted([200, 100])
    assert senses_of(points, np.where(truth, 0, 1 + np.arange(COUNT))).max() == 0
    _, anywhere = planted([75] * 4, np.vstack([np.eye(60)[:2], -np.eye(60)[:2]]))
    assert senses_of(anywhere).max() == 0


def test_em_is_bayes_rule_and_never_lowers_the_likelihood():
    (_, points), weights = planted([150, 100, 50]), np.full(COUNT, 1 / COUNT, "f")
    posteriors, likelihoods = np.eye(3, dtype="f")[np.arange(COUNT) % 3].T, []
    for _ in range(6):
        senses = em.m_step(points, weights, posteriors)
        means = np.asarray(senses.means)
        variance = np.mean(np.sum(posteriors[..., None] * (points - means[:, None]) ** 2, axis=0))
        expected = joint(senses.shares, means, variance, points)
        posteriors = np.asarray(em.e_step(points, senses))
        np.testing.assert_allclose(posteriors, softmax(expected, axis=0), atol=1e-3)
        likelihoods.append(logsumexp(expected, axis=0).mean())
    assert np.all(np.diff(likelihoods) > -1e-5) and likelihoods[-1] > likelihoods[0] + 1


def test_noise_does_not_part_two_samples_of_one_sense():
    (_, points), halves = planted([300]), np.eye(30, dtype="f")[np.arange(COUNT) % 30].T[:2]
    senses = em.m_step(points, np.full(COUNT, 1 / 20), halves)
    assert unit_rows(np.array(senses.averages)).prod(axis=0).sum() < 0.87
    assert em.likeness(senses, Options(sense_prior=0, vagueness=0))[0, 1] > 0.92


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_sense_is_found_in_any_order_of_the_uses(seed):
    truth, points = planted([190, 75, 35])
    order = np.random.default_rng(seed).permutation(COUNT)
    first = np.asarray(em.first_clusters(points[order], np.full(COUNT, 1 / COUNT), 8)).argmax(
        axis=0
    )
    majorities = [np.bincount(truth[order][first == cluster]).max() for cluster in set(first)]
    assert sum(majorities) / COUNT > 0.95
    assert np.mean(senses_of(points[order]) == truth[order]) > 0.98


def test_a_function_word_is_frequent_and_has_no_topic():
    weights = np.full(COUNT, 1 / COUNT)
    _, of_one_topic = planted([300])
    of_any_topic = unit_rows(np.random.default_rng(0).normal(size=(COUNT, 60)))
    assert em.is_function_word(of_any_topic, weights, 0.01)
    assert not em.is_function_word(of_any_topic, weights, 1e-5)
    assert not em.is_function_word(of_one_topic, weights, 0.01)
