"""What `finish` does around its steps: resuming, several hosts, and convergence."""

import jax
import numpy as np
import pytest

import mixtures
from mixtures import Corpus, InputError, fitting
from mixtures.senses import context_encoder


def test_finishing_resumes_from_the_stages_that_were_kept(finishing, trained, topics, small):
    model, stages = finishing
    last_stage = list(stages)[-1]
    computed = []

    def keep(name, compute):
        if name != last_stage:
            return stages[name]
        computed.append(name)
        return [np.asarray(array) for array in compute()]

    np.testing.assert_equal(mixtures.finish(trained, topics, small, keep=keep).params, model.params)
    assert computed == [last_stage]


def test_finishing_needs_the_corpus_of_the_state(trained, small):
    with pytest.raises(InputError, match="the corpus that the state trained on"):
        mixtures.finish(trained, Corpus.from_texts(["a b"], 1), small)


def test_finishing_is_repeatable_and_every_host_gets_the_first_ones_results(
    split_model, trained, topics, small, monkeypatch
):
    def finish_with(broadcast):
        for module in (fitting, context_encoder):
            monkeypatch.setattr(module, "from_first_process", broadcast)
        return jax.tree.leaves(mixtures.finish(trained, topics, small))

    sent = []

    def send(arrays):
        sent.append(arrays)
        return arrays

    first_host = finish_with(send)
    np.testing.assert_equal(first_host, jax.tree.leaves(split_model))

    train_chunk = context_encoder._train_chunk

    def train_with_other_rounding(*arguments):
        state = train_chunk(*arguments)
        return state._replace(params=jax.tree.map(lambda leaf: 1.01 * leaf, state.params))

    monkeypatch.setattr(context_encoder, "_train_chunk", train_with_other_rounding)
    np.testing.assert_equal(finish_with(lambda _: sent.pop(0)), first_host)


def test_converged_compares_the_last_two_epochs():
    losses = [[9, 8, 5, 4], [5, 3, 3, 5], [5, 3], []]
    assert [fitting._has_converged(each, 2) for each in losses] == [False, True, False, None]
