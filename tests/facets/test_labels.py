"""Labels, and choices of entities, in the forms that callers give them."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from embedcore.errors import InputError


@pytest.mark.parametrize(
    ("taught", "message"),
    [
        ({"colour": {"e1": "red", "e2": "red"}}, "two classes"),
        ({"colour": {"E1": "red"}}, "Close matches: 'e1'"),
        ({"colour": ["red", "blue"]}, "a dict"),
        ({"0": {"e1": "red", "e2": "blue"}}, "index"),
    ],
)
def test_bad_labels_are_refused(planted, taught, message):
    with pytest.raises(InputError, match=message):
        planted.data.with_taught(taught)


def test_among_takes_names_or_a_mask(model):
    everyone = model.most_similar("e7", 0, topn=1000)
    expected = [match for match in everyone if match[0] in ("e1", "e2", "e3")]
    mask = np.isin(model.entities, ["e1", "e2", "e3", "e7", "e300"])
    for among in ({"e1", "e2", "e3"}, iter(["e1", "e2", "e3"]), mask, pd.Series(mask), list(mask)):
        assert model.most_similar("e7", 0, among=among) == expected
    assert model.most_similar("e7", among=[]) == []


def test_whole_numbers_find_the_entities_that_they_name(model):
    numbered = dataclasses.replace(model, entities=tuple(map(str, range(301))))
    assert numbered.most_similar(np.int64(7)) == numbered.most_similar("7")
    assert numbered.most_similar([3, 4], among=[1, 2]) == numbered.most_similar(
        ["3", "4"], among=["1", "2"]
    )
    assert numbered.induce([3, 4]) == numbered.induce(["3", "4"])
