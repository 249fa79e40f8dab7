"""Scores a model on benchmarks.

The sections are word similarity, entailment, agreement with labelled senses, pseudo-words and
topics. A score on pairs of words is multiplied by 100, and is NaN if the pairs can't give it.
"""

import collections
import dataclasses
import math
import warnings
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import entr
from scipy.stats import spearmanr
from sklearn import metrics

from embedcore.arrays import top_k, unit_rows
from embedcore.corpus import Corpus
from embedcore.errors import require
from embedcore.io.benchmarks import LabelledUses, Pairs, read_uses
from embedcore.tokenizer import Text
from mixtures.model import Model, sense_table, with_new_words
from mixtures.senses.context_encoder import windows_at
from mixtures.senses.inventory import as_tokens

__all__ = [
    "LabelledUses",
    "detection",
    "direction",
    "mean_parameters",
    "pseudo_scores",
    "pseudo_words",
    "read_uses",
    "semeval_key",
    "sense_agreement",
    "sense_scores",
    "similarity",
    "similarity_in_context",
    "split_share",
    "stability",
    "topic_accuracy",
    "unrelated_groups",
]


# Word similarity


def similarity(model: Model, pairs: Pairs, metric: str | None = None) -> float:
    """Returns Spearman × 100 between people's ratings and `model.similarity`, on known pairs."""
    known = scorable(model, pairs)
    return _spearman(model.similarity(known.first, known.second, metric), known.gold)


def similarity_in_context(model: Model, pairs: Pairs) -> float:
    """Returns Spearman × 100 between people's ratings and `cosines_in_context`, as for SCWS."""
    known = scorable(model, pairs)
    return _spearman(cosines_in_context(model, known), known.gold)


def cosines_in_context(model: Model, pairs: Pairs) -> np.ndarray:
    """Returns each known pair's AvgSimC: its senses' cosines, weighted by their probabilities."""
    first, second = _directions_in_context(model, pairs)
    return np.sum(first * second, axis=-1)


def same_sense_answers(model: Model, train: Pairs, dev: Pairs) -> np.ndarray:
    """Answers WiC's question for each pair in `dev`: does the word mean the same in both contexts?

    The answer is yes if its two directions are close enough, by a threshold chosen on `train`.
    """

    def closeness(pairs: Pairs) -> np.ndarray:
        first, second = _directions_in_context(model, pairs)
        return -np.linalg.norm(first - second, axis=-1)

    _, threshold = _best_accuracy(closeness(train), train.gold)
    return closeness(dev) >= threshold


def _directions_in_context(model: Model, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Returns [pairs, D] for each side: the word's unit means, averaged by their probabilities."""

    def of_side(words: Sequence[str], side: int) -> np.ndarray:
        uses = []
        for word, both_contexts in zip(words, pairs.contexts, strict=True):
            tokens, position = both_contexts[side]
            uses.append((word, tokens, position))
        directions = unit_rows(model.params.means[_rows_of(model, words)])
        return np.einsum("pc,pcd->pd", model.disambiguate_all(uses), directions)

    return of_side(pairs.first, 0), of_side(pairs.second, 1)


def _rows_of(model: Model, words: Iterable[str]) -> np.ndarray:
    return np.array([model.index(word) for word in words], int)


def _spearman(scores: np.ndarray, gold: np.ndarray) -> float:
    """Returns Spearman's correlation × 100, or NaN if there are too few pairs or all are tied."""
    if len(gold) < 3 or np.ptp(scores) == 0 or np.ptp(gold) == 0:
        return np.nan
    return 100 * float(spearmanr(scores, gold).statistic)


def _best_accuracy(scores: np.ndarray, gold: np.ndarray) -> tuple[float, float]:
    """Returns the best accuracy of `scores >= threshold`, and the threshold that gives it."""
    false_positive_rates, true_positive_rates, thresholds = metrics.roc_curve(gold, scores)
    true_share = gold.mean()
    accuracies = true_positive_rates * true_share + (1 - false_positive_rates) * (1 - true_share)
    return float(accuracies.max()), float(thresholds[accuracies.argmax()])


# Pairs with an unknown word

_UNKNOWN = "<unk>"


def scorable(model: Model, pairs: Pairs) -> Pairs:
    """Drops the pairs with an unknown word or, after `with_unknown_row`, gives it that row."""
    if _UNKNOWN not in model:
        return pairs.where(is_known(model, pairs))
    return dataclasses.replace(
        pairs,
        first=[word if word in model else _UNKNOWN for word in pairs.first],
        second=[word if word in model else _UNKNOWN for word in pairs.second],
    )


def is_known(model: Model, pairs: Pairs) -> np.ndarray:
    """Returns, for each pair, whether the model has both of its words."""
    word_pairs = zip(pairs.first, pairs.second, strict=True)
    return np.array([first in model and second in model for first, second in word_pairs])


def with_unknown_row(model: Model) -> Model:
    """Adds one row for all unknown words, as word2gm does. It is the mean of the rarest tenth.

    This lowers the score on RW a great deal, since so many of its words are unknown.
    """
    rare_rows = top_k(-model.counts, max(1, len(model.words) // 10))
    rare_mean = model.params.means[rare_rows].mean(axis=(0, 1))
    return with_new_words(model, {_UNKNOWN: rare_mean})


def with_guesses(model: Model, sets: Iterable[Pairs]) -> Model:
    """Adds those unknown words of the benchmarks whose form allows a guess."""
    words: list[str] = []
    for pairs in sets:
        words += [*pairs.first, *pairs.second]
    return model.with_guesses(words)


# Entailment. In a true pair, the first word is a kind of the second. The *frequency rule* is the
# baseline which says that the commoner word is the broader.


class Detection(NamedTuple):
    """How well true pairs are told from false ones."""

    # word2gm's measures: those of MaxCos, each at its own best threshold.
    best_precision: float = np.nan
    best_accuracy: float = np.nan
    best_f1: float = np.nan
    # The average precision of each of `entailment_rankings`.
    ap_max_cos: float = np.nan
    ap_cosine_times_frequency: float = np.nan
    ap_entails: float = np.nan


class Direction(NamedTuple):
    """The percentage of true pairs that each method puts the right way round. A tie counts half."""

    frequency: float = np.nan
    entails: float = np.nan
    entails_where_frequency_fails: float = np.nan
    whole_kl: float = np.nan


def detection(model: Model, pairs: Pairs) -> Detection:
    """Scores how well the model tells true pairs of entailment from false ones."""
    known = scorable(model, pairs)
    if len(set(known.gold)) < 2:
        return Detection()
    max_cosines, with_frequency, entails = entailment_rankings(model, known)
    precisions, recalls, _ = metrics.precision_recall_curve(known.gold, max_cosines)
    f1_scores = 2 * precisions * recalls / np.maximum(precisions + recalls, 1e-12)
    best_accuracy, _ = _best_accuracy(max_cosines, known.gold)
    return Detection(
        best_precision=100 * precisions[:-1].max(),  # The last point is the empty prediction.
        best_accuracy=100 * best_accuracy,
        best_f1=100 * f1_scores.max(),
        ap_max_cos=100 * metrics.average_precision_score(known.gold, max_cosines),
        ap_cosine_times_frequency=100 * metrics.average_precision_score(known.gold, with_frequency),
        ap_entails=100 * metrics.average_precision_score(known.gold, entails),
    )


def entailment_rankings(model: Model, pairs: Pairs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scores known pairs in three ways: MaxCos, MaxCos times the frequency rule, and `entails`."""
    max_cosines = model.similarity(pairs.first, pairs.second, "max_cos")
    with_frequency = max_cosines * _frequency_rule(model, pairs)
    return max_cosines, with_frequency, model.entails(pairs.first, pairs.second)


def direction(model: Model, pairs: Pairs) -> Direction:
    """Scores how often the model can tell which word of a true pair is the broader."""

    def percentage(credits: np.ndarray) -> float:
        return 100 * float(credits.mean()) if len(credits) else np.nan

    true_pairs = scorable(model, pairs.where(pairs.gold))
    by_frequency, by_entails, by_kl = directions_right(model, true_pairs)
    return Direction(
        frequency=percentage(by_frequency),
        entails=percentage(by_entails),
        entails_where_frequency_fails=percentage(by_entails[by_frequency == 0]),
        whole_kl=percentage(by_kl),
    )


def directions_right(model: Model, pairs: Pairs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gives each known, true pair 1 if it is put the right way round, 0 if not, and ½ for a tie.

    The three arrays are by the frequency rule, by `entails`, and by the KL of whole mixtures.
    """
    narrow = pairs.first
    broad = pairs.second
    by_entails = _credit(model.entails(narrow, broad), model.entails(broad, narrow))
    by_kl = _credit(
        model.similarity(narrow, broad, "kl_approx"), model.similarity(broad, narrow, "kl_approx")
    )
    return _frequency_rule(model, pairs), by_entails, by_kl


def _frequency_rule(model: Model, pairs: Pairs) -> np.ndarray:
    """Gives each pair 1 if the second word is the commoner, 0 if the first is, and ½ for a tie."""
    first_counts = model.counts[_rows_of(model, pairs.first)]
    second_counts = model.counts[_rows_of(model, pairs.second)]
    return _credit(second_counts, first_counts)


def _credit(right_scores: np.ndarray, wrong_scores: np.ndarray) -> np.ndarray:
    """Returns 1 where the right answer scores higher, 0 where it scores lower, and ½ for a tie."""
    return (1 + np.sign(right_scores - wrong_scores)) / 2


# Agreement with labelled senses

_STABILITY_USES = 100  # The most uses of a word on which two models' tags are compared.
_WORDS_IN_A_MESSAGE = 5


class SenseModel(Protocol):
    """A Model, or a baseline that answers the same three questions."""

    def __contains__(self, word: object) -> bool: ...

    def senses(self, word: str) -> Mapping[int, float]: ...

    def disambiguate_all(self, uses: Iterable[tuple[str, Text, int | None]]) -> np.ndarray: ...


class Agreement(NamedTuple):
    """Three measures of how well a model's tags agree with labelled senses. Each is 1 at best."""

    ari: float  # The adjusted Rand index (Hubert & Arabie 1985). Chance is 0.
    v_measure: float  # Rosenberg & Hirschberg 2007. It favours many senses.
    paired_f: float  # The F-score over the pairs of uses that share a sense. It favours few.


def sense_scores(model: SenseModel, uses: LabelledUses) -> Agreement:
    """Scores the model's likeliest senses against the labels in `uses`, from `read_uses`.

    Each score is a mean over the words that have two or more labelled senses.
    """
    word_scores = list(scores_by_word(model, uses).values())
    if not word_scores:
        return Agreement(np.nan, np.nan, np.nan)
    return Agreement(*np.mean(word_scores, axis=0).tolist())


def sense_agreement(model: SenseModel, uses: LabelledUses) -> float:
    """Returns the ARI of `sense_scores`."""
    return sense_scores(model, uses).ari


def scores_by_word(model: SenseModel, uses: LabelledUses) -> dict[str, Agreement]:
    """Returns the agreement for each word that has two or more labelled senses."""
    tags = _likeliest_senses(model, uses)
    uses_by_word = collections.defaultdict(list)
    for number, word in enumerate(uses.words):
        uses_by_word[word].append(number)

    scores = {}
    for word, numbers in uses_by_word.items():
        labels = [uses.senses[number] for number in numbers]
        if len(set(labels)) > 1:
            scores[word] = _agreement(labels, tags[numbers])
    return scores


def _agreement(labels: Sequence[str], tags: np.ndarray) -> Agreement:
    """Computes all three scores from one contingency table, for two or more different labels.

    scikit-learn's own ARI and V-measure take milliseconds to check their inputs and build that
    table again, and a run scores thousands of words. They are the tests' oracle.
    """
    table = metrics.cluster.contingency_matrix(labels, tags)  # [labels, tags]
    label_sizes = table.sum(axis=1)
    tag_sizes = table.sum(axis=0)

    # The ARI and the paired F count the pairs of uses that share a label, a tag, or both.
    same_label = _pairs_within(label_sizes)
    same_tag = _pairs_within(tag_sizes)
    same_both = _pairs_within(table)
    expected_by_chance = same_label * same_tag / math.comb(len(tags), 2)
    best_possible = (same_label + same_tag) / 2
    if best_possible == 0:  # Every use stands alone, by its label and by its tag.
        return Agreement(ari=1.0, v_measure=1.0, paired_f=1.0)

    summed_entropy = _entropy(label_sizes) + _entropy(tag_sizes)
    mutual_information = summed_entropy - _entropy(table)
    return Agreement(
        ari=(same_both - expected_by_chance) / (best_possible - expected_by_chance),
        v_measure=2 * mutual_information / summed_entropy,
        paired_f=same_both / best_possible,
    )


def _pairs_within(group_sizes: np.ndarray) -> int:
    return int(np.sum(group_sizes * (group_sizes - 1) // 2))


def _entropy(counts: np.ndarray) -> float:
    return float(entr(counts / counts.sum()).sum())


def _likeliest_senses(model: SenseModel, uses: LabelledUses) -> np.ndarray:
    """Tags each use. A word that the model lacks gets the sense 0, and is named in a warning."""
    unknown_words = unknown_targets(uses, model)
    if unknown_words:
        warnings.warn(
            f"{uses.source}: the model lacks {len(unknown_words):,} of the words: "
            f"{_first_few(unknown_words)}. All of their uses count as one sense.",
            stacklevel=2,
        )
    known_numbers = [number for number, word in enumerate(uses.words) if word in model]
    known_uses = []
    for number in known_numbers:
        tokens, position = uses.contexts[number]
        known_uses.append((uses.words[number], tokens, position))
    tags = np.zeros(len(uses.words), int)
    tags[known_numbers] = model.disambiguate_all(known_uses).argmax(axis=1)
    return tags


def require_a_known_target(uses: LabelledUses, vocabulary: Container[str]) -> None:
    """Raises an InputError if `vocabulary` has none of the words of `uses`."""
    unknown_targets(uses, vocabulary)  # This raises if every word is unknown.


def unknown_targets(uses: LabelledUses, vocabulary: Container[str]) -> list[str]:
    """Returns the words of `uses` that `vocabulary` lacks. It is an error if it lacks them all."""
    targets = dict.fromkeys(uses.words)
    unknown_words = [word for word in targets if word not in vocabulary]
    require(
        len(unknown_words) < len(targets),
        f"{uses.source}: the model has none of the words, such as {_first_few(unknown_words)}. "
        "Write each as it stands in the corpus, with no part of speech.",
    )
    return unknown_words


def _first_few(words: Sequence[str]) -> str:
    return ", ".join(repr(word) for word in words[:_WORDS_IN_A_MESSAGE])


def semeval_key(model: SenseModel, uses: LabelledUses) -> Iterator[str]:
    """Yields a line for each use, as SemEval's scorers read them: `rock rock.3 rock.sense1`.

    The uses of each word are numbered from 1, in their order.
    """
    use_counts: collections.Counter[str] = collections.Counter()
    for word, sense in zip(uses.words, _likeliest_senses(model, uses), strict=True):
        use_counts[word] += 1
        item = "_".join(word.split())
        yield f"{item} {item}.{use_counts[word]} {item}.sense{sense}"


def stability(first: Model, second: Model, corpus: Corpus, words: int = 300) -> tuple[float, float]:
    """Compares the senses of two models of one corpus, on the words that either of them splits.

    Returns:
        The share of those words that have equally many senses in both models, and the mean ARI
        between the two models' tags, over a sample of at most `words` of them.
    """
    ambiguous_words = sorted(
        sense_table(first).ambiguous_sizes.keys() | sense_table(second).ambiguous_sizes.keys()
    )
    same_number = [len(first.senses(word)) == len(second.senses(word)) for word in ambiguous_words]

    rng = np.random.default_rng(0)
    sampled_rows = [corpus.words.index(word) for word in rng.permutation(ambiguous_words)[:words]]
    positions = rng.permutation(np.flatnonzero(np.isin(corpus.tokens, sampled_rows)))
    position_rows = corpus.tokens[positions]
    aris = []
    for row in sampled_rows:
        contexts = _contexts_at(corpus, positions[position_rows == row][:_STABILITY_USES])
        uses = [(corpus.words[row], tokens, position) for tokens, position in contexts]
        first_tags = first.disambiguate_all(uses).argmax(axis=1)
        second_tags = second.disambiguate_all(uses).argmax(axis=1)
        aris.append(metrics.adjusted_rand_score(first_tags, second_tags))
    return float(np.mean(same_number)), float(np.mean(aris))


def _contexts_at(corpus: Corpus, positions: np.ndarray) -> list[tuple[list[str], int]]:
    """Returns the tokens around each position of the corpus, and the word's place among them."""
    windows = windows_at(corpus.tokens, corpus.ends, positions)
    token_lists, places = as_tokens(windows, corpus.words)
    return list(zip(token_lists, places, strict=True))


def split_share(model: SenseModel, words: Iterable[str]) -> float:
    """Returns the share that have more than one sense, of those `words` that the model knows."""
    are_split = [len(model.senses(word)) > 1 for word in words if word in model]
    return float(np.mean(are_split)) if are_split else np.nan


def mean_parameters(model: Model) -> float:
    """Returns how many numbers a word's means take, on average. Spare components don't count."""
    _, components, dim = model.params.means.shape
    if model.inventory is None:
        return float(dim * components)
    return float(dim * model.inventory.sizes.mean())


# Pseudo-words: a test of senses that needs no labels, and so serves any corpus in any language.
#
# Two, three or four unrelated words get one spelling (Gale et al. 1992; Schütze 1992). A model that
# trains on that text should find as many senses, and tell which word stood in each place.

_GROUP_SIZES = [4] * 2 + [3] * 4 + [2] * 12
_LEAST_COUNT = 100  # A rarer word joins no group.
_FUNCTION_WORD_SHARE = 0.01  # This share of the vocabulary, the commonest, joins no group.
_UNRELATED_COSINE = 0.25  # Every cosine within a group is below this.
_MOST_COUNT_RATIO = 3  # No word of a group is more than this many times as common as another.
_SCORED_USES = 1000  # The most uses of one pseudo-word that are scored.


class PseudoWords(NamedTuple):
    """A corpus with pseudo-words, and the answers to score a model of it."""

    corpus: Corpus  # The corpus to train on.
    uses: LabelledUses  # Uses of the pseudo-words, each labelled with the word that stood there.
    sizes: dict[str, int]  # The number of words that each pseudo-word stands for.


class PseudoScores(NamedTuple):
    """A model's scores on pseudo-words. Both are 1 at best."""

    agreement: float  # The ARI, as from `sense_agreement`.
    right_number: float  # The share of pseudo-words with a sense for each word that they stand for.


def unrelated_groups(
    model: Model, candidates: Iterable[str] | None = None, seed: int = 0
) -> list[list[str]]:
    """Chooses two fours, four triples and twelve pairs of unrelated words, or as many as there are.

    The default candidates flatter the model's count of senses, since it chose them itself.

    Args:
        model: A model of the corpus, which tells which words are unrelated, and how common.
        candidates: Words of one meaning. By default, those that `model` did not split.
        seed: The seed of the random choice.
    """
    if candidates is None:
        candidates = _unsplit_content_words(model)
    rows = np.unique(_rows_of(model, (word for word in candidates if word in model)))
    shuffled_rows = np.random.default_rng(seed).permutation(
        rows[model.counts[rows] >= _LEAST_COUNT]
    )
    free_vectors = {row: model.vector(model.words[row]) for row in shuffled_rows}

    groups = []
    for size in _GROUP_SIZES:
        group = _find_group(free_vectors, model.counts, size)
        if group is not None:
            groups.append([model.words[row] for row in group])
            for row in group:
                del free_vectors[row]
    require(groups, f"The corpus has no two unrelated words used {_LEAST_COUNT} times or more.")
    return groups


def _unsplit_content_words(model: Model) -> list[str]:
    function_word_count = int(_FUNCTION_WORD_SHARE * len(model.words))
    words = []
    for word in model.words[function_word_count:]:
        is_common = model.counts[model.index(word)] >= _LEAST_COUNT
        if is_common and len(model.senses(word)) == 1:
            words.append(word)
    return words


def _find_group(
    vectors: Mapping[int, np.ndarray], counts: np.ndarray, size: int
) -> list[int] | None:
    """Greedily finds `size` rows of `vectors` that are unrelated and about equally common."""

    def can_join(row: int, group: list[int]) -> bool:
        group_counts = counts[[row, *group]]
        is_unrelated = all(vectors[row] @ vectors[member] < _UNRELATED_COSINE for member in group)
        return is_unrelated and group_counts.max() <= _MOST_COUNT_RATIO * group_counts.min()

    for first_row in vectors:
        group = [first_row]
        for row in vectors:
            if row not in group and can_join(row, group):
                group.append(row)
                if len(group) == size:
                    return group
    return None


def pseudo_words(corpus: Corpus, groups: Sequence[Sequence[str]]) -> PseudoWords:
    """Spells each group of words as its first word, and records which word stood in each place.

    Args:
        corpus: The real text.
        groups: Groups of its words, as from `unrelated_groups`.
    """
    pseudo_corpus = _respell_groups(corpus, groups)
    rng = np.random.default_rng(0)
    uses = LabelledUses(words=[], senses=[], contexts=[])
    for group in groups:
        pseudo_word = group[0]
        is_use = pseudo_corpus.tokens == pseudo_corpus.words.index(pseudo_word)
        positions = rng.permutation(np.flatnonzero(is_use))[:_SCORED_USES]
        uses.words.extend([pseudo_word] * len(positions))
        uses.senses.extend(corpus.words[row] for row in corpus.tokens[positions])
        uses.contexts.extend(_contexts_at(pseudo_corpus, positions))
    return PseudoWords(pseudo_corpus, uses, sizes={group[0]: len(group) for group in groups})


def _respell_groups(corpus: Corpus, groups: Sequence[Sequence[str]]) -> Corpus:
    """Returns the corpus with each group as one word, and its vocabulary sorted by count again."""
    rows = {word: row for row, word in enumerate(corpus.words)}
    spellings = np.array(corpus.words, object)
    for group in groups:
        for word in group:
            spellings[rows[word]] = group[0]

    words, alphabetical_rows = np.unique(spellings, return_inverse=True)
    counts = np.bincount(alphabetical_rows, weights=corpus.counts).astype(np.int64)
    by_count = np.argsort(-counts, kind="stable")
    ranks = np.argsort(by_count).astype(np.int32)
    new_rows = ranks[alphabetical_rows]  # For each old row.
    return Corpus(
        words=tuple(words[by_count]),
        counts=counts[by_count],
        tokens=new_rows[corpus.tokens],
        ends=corpus.ends,
        tokenizer=corpus.tokenizer,
    )


def pseudo_scores(model: SenseModel, test: PseudoWords) -> PseudoScores:
    """Scores a model that trained on `test.corpus`."""
    has_right_number = [len(model.senses(word)) == size for word, size in test.sizes.items()]
    return PseudoScores(
        agreement=sense_agreement(model, test.uses), right_number=float(np.mean(has_right_number))
    )


# Topics: how well a model's vectors for whole texts tell what the texts are about

_FOLDS = 5
_LEAST_TEXTS = 20  # A smaller class is left out.
_INVERSE_REGULARISATION = 30.0  # scikit-learn's C. This value suits vectors of length 1.


def topic_accuracy(model: Model, texts: Sequence[str], labels: Sequence[str]) -> float:
    """Returns the % that logistic regression on `model.encode(texts)` gets right, over five folds.

    Args:
        model: The model to score. It may have senses, or just one vector for each word.
        texts: The documents.
        labels: One class for each document. Classes of under 20 texts are left out.
    """
    _, is_right = topics_right(model, texts, labels)
    return 100 * float(is_right.mean())


def topics_right(
    model: Model, texts: Sequence[str], labels: Sequence[str]
) -> tuple[list[int], np.ndarray]:
    """Returns the rows of the texts that `topic_accuracy` scores, and whether each is right."""
    # These are slow to import, and no other score needs them.
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    class_sizes = collections.Counter(labels)
    rows = [row for row, label in enumerate(labels) if class_sizes[label] >= _LEAST_TEXTS]
    classes = np.array(labels)[rows]
    require(len(set(classes)) > 1, f"The labels need two classes of {_LEAST_TEXTS} texts or more.")
    vectors = model.encode([texts[row] for row in rows])
    classifier = LogisticRegression(C=_INVERSE_REGULARISATION, max_iter=1000)
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    return rows, cross_val_predict(classifier, vectors, classes, cv=folds) == classes
