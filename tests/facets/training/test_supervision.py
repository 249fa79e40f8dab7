"""Seeds, labels and excluded words."""

import dataclasses

import jax
import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import facets
from embedcore.errors import InputError
from facets.counts import inverse_frequency, make_targets
from facets.training import supervision

KEY = jax.random.key(0)


def test_a_few_labels_teach_more_facets_than_there_were_experts(planted):
    taught = {name: own | {"e40": None, "e41": np.nan} for name, own in planted.taught().items()}
    model = facets.fit(KEY, planted.data, facets.Options(experts=1, total_dim=5), taught=taught)
    assert model.facet_names == ("colour", "place") and model.vectors.shape == (301, 10)
    assert planted.switch(model) > 0.99
    np.testing.assert_allclose(model.transform(planted.texts), model.vectors, atol=1e-3)


def test_held_out_skill_is_that_of_refitting_without_each_label(planted):
    rng = np.random.default_rng(0)
    classes = np.where(rng.random(40) < 0.4, rng.integers(5, size=40), planted.labels["place"][:40])
    data = facets.Data.from_counts(planted.data.counts).with_taught(
        {"noisy": dict(enumerate(classes))}
    )
    targets = make_targets(data.counts[:40], "tfidf", inverse_frequency(data.counts)).toarray()
    one_hot = np.eye(5)[classes]
    ridge = KernelRidge(supervision._TAUGHT_RIDGE)
    predicted = cross_val_predict(ridge, targets, one_hot - one_hot.mean(axis=0), cv=LeaveOneOut())
    expected = 2 * roc_auc_score(one_hot, predicted, average="weighted") - 1
    assert 0.2 < expected < 0.9
    assert supervision.held_out_skill(data, "noisy") == pytest.approx(expected, abs=1e-3)


def test_labels_that_are_all_different_show_no_skill(planted):
    data = planted.data.with_taught({"one each": {"e0": "a", "e1": "b", "e2": "c"}})
    assert supervision.held_out_skill(data, "one each") == 0


@pytest.mark.parametrize("size", [4, 10, 30])
def test_a_few_random_labels_seldom_show_skill_by_luck(planted, size):
    rng = np.random.default_rng(0)
    skills = []
    for _ in range(60):
        labels = dict(
            zip(
                rng.permutation(planted.data.entities[:300])[:size].tolist(),
                "ab" * size,
                strict=False,
            )
        )
        skills.append(
            supervision.held_out_skill(planted.data.with_taught({"coin": labels}), "coin")
        )
    assert np.count_nonzero(skills) <= 3


def test_shuffled_labels_give_a_weak_facet_for_good(planted, options, tmp_path):
    taught = planted.taught(100)
    shuffled = np.random.default_rng(0).permutation(list(taught["place"].values()))
    taught["place"] = dict(zip(taught["place"], shuffled, strict=True))
    facets.fit(KEY, planted.data, options, taught=taught).save(tmp_path / "model.npz")
    model = facets.load(tmp_path / "model.npz").rename({"place": "noise"})
    for each in (model, facets.fit(KEY, planted.data, start=model)):
        assert each.support()["colour"] > 0.9 and each.support()["noise"] < 0.2
    retaught = facets.fit(
        KEY, planted.data, start=model, taught={"noise": planted.taught()["place"]}
    )
    assert retaught.support()["noise"] > 0.9


def test_em_rounds_find_what_the_seeds_missed(planted, seeded_options):
    # Random vectors say nothing, so without EM a facet has little but its seeds.
    noise = np.random.default_rng(0).normal(size=planted.data.word_vectors.shape)
    data = dataclasses.replace(planted.data, word_vectors=np.float32(noise))
    seeds = seeded_options.seeds | {"place": [*seeded_options.seeds["place"], "atlantis"]}
    with pytest.warns(UserWarning, match="'place': Unknown seed word 'atlantis'"):
        model = facets.fit(KEY, data, facets.Options(2, 10, seeds))
    assert np.mean((model.gate[1] > 0.5) == np.char.startswith(model.words, "place")) > 0.95
    assert planted.switch(model) > 0.98
    assert model.seeds == tuple(seeded_options.seeds.values())
    with pytest.raises(InputError, match="'plac0w1'. Close matches: 'place0w1'"):
        facets.init(KEY, data, facets.Options(seeds={"where": ["plac0w1"]}))


def test_an_excluded_word_stays_out_of_its_facet(train, planted, seeded_options, seeded):
    options = dataclasses.replace(seeded_options, exclude={"place": ["Place2w5", "atlantis"]})
    with pytest.warns(UserWarning, match="exclude, for 'place': Unknown seed word 'atlantis'"):
        state = train(planted.data, options)[-1]
    model, word = facets.finish(state, planted.data, options), seeded.words.index("place2w5")
    assert (
        state.responsibilities[1, word] == 0 and not state.constants.anchors.vectors[1, word].any()
    )
    assert "place2w5" in dict(seeded.top_words("place", 60))
    assert "place2w5" not in dict(model.top_words("place", 1000)) and planted.switch(model) > 0.99
    with pytest.raises(InputError, match="exclude names 'size'"):
        facets.init(KEY, planted.data, dataclasses.replace(options, exclude={"size": ["place2w5"]}))
