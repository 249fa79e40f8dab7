"""What the user said about the facets, as arrays: their seeds, and what their labels teach."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse

from embedcore.errors import require
from embedcore.search import top_k, unit_rows
from facets.data import Data, document_frequency
from facets.options import Options
from facets.seeds import seed_columns

AMPLE_CANDIDATES = 50  # So many are used up by a discovered facet.
_CANDIDATES = 2000  # Facets are discovered among so many of the commonest words.
_RIDGE = 0.25  # Relative to the mean squared length of a labelled entity's targets.
_VECTOR_WEIGHT = 1.5  # Of the sum of its words' vectors, beside those targets.
_BALANCE = 0.25  # A class's indicator is divided by this power of its share, to help rare ones.


class Hints(NamedTuple):
    """For the F facets that are seeded or taught. They come first among the K."""

    seeds: Int[Array, "F seeds words"]  # Each seed's columns, the rarest first; -1 pads.
    taught: Float[Array, "F V classes"]  # Each word's evidence for each class; 0 if not taught.
    contexts: Float[Array, "V C"]  # `Data.contexts`, if the recipe uses them; or else C = 0.
    candidates: Int[Array, " M"]  # The words among which the other facets are discovered.


def make_hints(data: Data, targets: sparse.csr_array, options: Options) -> Hints:
    names, columns = options.named_facets(data.taught), seed_columns(data, options.seeds)
    known = [[each for each in columns.get(name, {}).values() if each] for name in names]
    most = max([1, *map(len, known)]), max([1, *(len(each) for own in known for each in own)])
    seeds = np.full((len(names), *most), -1, np.int32)
    for facet, own in enumerate(known):
        for place, words in enumerate(own):
            seeds[facet, place, : len(words)] = words

    dim = options.total_dim // options.experts
    lessons = {name: _evidence(data, targets, name, dim) for name in data.taught}
    classes = max([0, *(each.shape[1] for each in lessons.values())])
    taught = np.zeros((len(names), len(data.words), classes), np.float32)
    for name, evidence in lessons.items():
        taught[names.index(name), :, : evidence.shape[1]] = evidence
    fields: list[Any] = [seeds, taught, used_contexts(data, options), _candidates(data)]
    return Hints(*fields)


def with_spare_words(hints: Hints, words: int, options: Options) -> Hints:
    """Hints for so many `words`, of which those that `hints` lack are zero."""
    spare, candidates = words - len(hints.contexts), np.asarray(hints.candidates)
    # Among fewer, the number of candidates sets the size of a facet's family.
    if spare and len(candidates) >= AMPLE_CANDIDATES * options.experts:
        missing = min(_CANDIDATES, words) - len(candidates)
        candidates = np.pad(candidates, (0, missing), constant_values=words - 1)
    taught = np.pad(hints.taught, [(0, 0), (0, spare), (0, 0)])
    fields: list[Any] = [taught, np.pad(hints.contexts, [(0, spare), (0, 0)]), candidates]
    return Hints(hints.seeds, *fields)


def used_contexts(data: Data, options: Options) -> np.ndarray:
    if data.contexts is None or data.coverage or options.recipe != "anchored":
        return np.zeros((len(data.words), 0), np.float32)
    return _centred_directions(data.contexts)


def _candidates(data: Data) -> np.ndarray:
    """Common words, without numbers and those that lack a pre-trained vector, where possible."""
    frequency = document_frequency(data.counts)
    suitable = np.array([not word.isdigit() for word in data.words])
    if data.coverage:
        suitable &= data.word_vectors.any(axis=1)
    if suitable.mean() < 0.2:  # As when a matrix's columns are named by their numbers.
        suitable[:] = True
    return top_k(np.where(suitable, frequency, -np.inf), _CANDIDATES).astype(np.int32)


def _evidence(data: Data, targets: sparse.csr_array, facet: str, dim: int) -> np.ndarray:
    """[V, up to dim]: the words' weights in a ridge regression on the labelled entities.

    An entity's features are its targets and the sum of its words' pre-trained vectors, so a word
    that no labelled entity has still gets a weight. A second fit favours the words that the first
    found useful.
    """
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import MultiLabelBinarizer
    from sklearn.utils.extmath import randomized_svd

    labels = data.taught[facet]
    cells = targets[list(labels)]
    members = MultiLabelBinarizer(sparse_output=True).fit_transform(labels.values())
    members = members @ sparse.diags_array(np.ravel(members.mean(axis=0)) ** -_BALANCE)
    if members.shape[1] > dim:
        classes = members @ randomized_svd(members, dim, random_state=0)[2].T
    else:
        classes = members.toarray()
    classes = classes.astype(np.float32)
    vectors = _centred_directions(data.word_vectors)

    def regress(importance: np.ndarray) -> np.ndarray:
        words = cells @ sparse.diags_array(importance)
        sums = words @ vectors
        word_scale = (words.power(2).sum() / len(classes) + 1e-20) ** -0.5
        sum_scale = _VECTOR_WEIGHT * (sums.var(axis=0).sum() + 1e-12) ** -0.5
        features = sparse.hstack([words * word_scale, sparse.csr_array(sums * sum_scale)], "csr")
        weights = Ridge(_RIDGE, solver="sparse_cg").fit(features, classes).coef_
        of_words, of_sums = np.split(np.atleast_2d(weights).T, [len(vectors)])
        return importance[:, None] * (of_words * word_scale + vectors @ of_sums * sum_scale)

    usefulness = np.linalg.norm(regress(np.ones(len(vectors), np.float32)), axis=1)
    require(usefulness.any(), f"No word tells the classes of {facet!r} apart. Label more entities.")
    return regress((usefulness / usefulness.max()) ** 2)


def _centred_directions(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors about their mean. A word with no vector keeps its zeros."""
    covered = vectors.any(axis=1, keepdims=True)
    directions = unit_rows(vectors)
    return unit_rows(directions - directions.sum(axis=0) / float(covered.sum() + 1)) * covered
