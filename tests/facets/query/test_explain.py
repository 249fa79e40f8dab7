"""The words behind an answer."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity


def test_an_explanation_has_each_facets_cosine_and_the_entities_own_words(planted, named):
    colour, place = planted.labels.values()
    other = np.flatnonzero((colour == colour[7]) & (place != place[7]))[0]
    first, second = (set(planted.texts[row].split()) for row in (7, other))
    for facet, likeness in named.explain("e7", f"e{other}", topn=50).items():
        cosine = cosine_similarity(named.facet(facet))[7, other]
        assert likeness.similarity == pytest.approx(cosine, abs=1e-5)
        facet_words = {word for word in named.words if word.startswith(facet)}
        assert set(likeness.words) == facet_words & first & second
        assert set(likeness.only_first) == facet_words & (first - second)
        assert set(likeness.only_second) == facet_words & (second - first)
