"""The checks of a model's confidence, on a tagger whose answers are known."""

import numpy as np
import pytest

from embedcore.io.benchmarks import LabelledUses
from experiments import explore
from experiments.scoring import sense_checks
from mixtures import Corpus


class Tagger:
    """Chooses sense 1 if it sees "far" or "near". It is sure only of "near"."""

    def __contains__(self, word):
        return word != "unknown"

    def disambiguate_all(self, uses):
        chances = []
        for _, tokens, place in uses:
            assert tokens[place] == "_"
            chances.append(1.0 if "near" in tokens else 0.8 if "far" in tokens else 0.3)
        return np.transpose([1 - np.array(chances), chances])


def test_short_texts_are_judged_by_the_labels_that_whole_contexts_give_the_senses():
    rows = [("rock", "a", "x", "x")] * 5 + [("rock", "b", "far", "x")] * 2
    rows += [("rock", "b", "x", "near")] * 3
    rows += [("unsplit", "a", "x", "x"), ("unsplit", "b", "x", "x"), ("unknown", "a", "x", "x")]
    uses = LabelledUses(
        words=[word for word, *_ in rows],
        senses=[label for _, label, *_ in rows],
        contexts=[([far, *"xxxx", near, "_", "x"], 6) for *_, far, near in rows],
    )
    found = sense_checks.calibration(Tagger(), uses)
    assert found == pytest.approx((0.8, 0.7 * 0.7 + 0.3, 0.3, 1.0))


def test_random_halves_of_a_corpus_show_little_change(prose_run):
    model = explore.load_model(prose_run)
    tokens = np.random.default_rng(0).integers(len(model.words), size=8000)
    corpus = Corpus(model.words, np.bincount(tokens), tokens, ends=np.arange(20, 8001, 20))
    assert sense_checks.false_changes(model, corpus) < 0.25
