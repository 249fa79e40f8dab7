"""Scores a model of words on similarity, entailment and agreement with labelled senses.

`SenseScorer` turns what `mixtures.evaluation` measures into records, which keep the test items.
`comparisons` then pairs a model's main scores with its baselines', for the report's verdicts.
"""

import dataclasses
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from embedcore.errors import require_choice
from embedcore.io.benchmarks import LabelledUses, Pairs, read_labelled_texts
from experiments.data.benchmarks import Benchmarks
from experiments.scoring.pivots import HELD_OUT_SETS, SCWS_METRICS
from experiments.scoring.records import (
    RANDOM,
    THIS_MODEL,
    Record,
    Score,
    average,
    average_over_tasks,
    average_precision,
    item_ids,
    mean_over_items,
    methods_in,
    select,
    spearman,
)
from experiments.scoring.verdicts import Comparison
from mixtures import Corpus, Mixture, Model, evaluation
from mixtures.baselines import WideWindow
from mixtures.evaluation import SenseModel

# The tasks, by the titles of their tables.
SIMILARITY = "Word similarity"
SCWS = "SCWS"
WIC = "WiC"
DETECTION = "Entailment: average precision"
_THRESHOLDS = "Entailment: MaxCos at its best threshold"
DIRECTION = "Entailment: % of true pairs put the right way round"
AGREEMENT = "Agreement with labelled senses"
SPLITTING = "Words split"

_TASK_NOTES = {
    SIMILARITY: "Spearman × 100. SL is SimLex-999 and WS is WordSim-353. A model of split words "
    "uses the cosine of its mixtures' means, and others AvgCos. A mean leaves out the tuning sets, "
    "MEN and MT-771.",
    SCWS: "Spearman × 100. Only the last column reads the contexts: it weights AvgCos by each "
    "sense's probability. Random vectors score well over 0, as many pairs are a word with itself.",
    WIC: "The percentage right on the dev split. The threshold comes from the train split.",
    DETECTION: "True pairs are ranked against false ones: by entails, by MaxCos, and by that times "
    "the frequency rule, which says that the commoner word is the broader.",
    _THRESHOLDS: 'These are word2gm\'s measures, whose "best AP" is this accuracy.',
    DIRECTION: "entails compares the KL both ways between the two closest senses, and KL_approx "
    "between the whole mixtures. The frequency rule says that the commoner word is the broader.",
    AGREEMENT: "Each is 1 at best. V-measure favours many senses, and paired F favours few.",
    SPLITTING: "CoarseWSD-20's words should be given several senses, and plain nouns should not.",
}
# The values of `evaluation.unknown`.
UNKNOWN_WORD_NOTES = {
    "drop": "Pairs with an unknown word are dropped.",
    "unk": "All unknown words share one row.",
    "guess": "Unknown words are guessed from their form where it allows, or else dropped.",
}

WIDE_WINDOW = "Wide window"  # The baseline for senses.
_ONE_VECTOR = "one vector a word"  # This metric of SCWS is the baseline for the next.
_IN_CONTEXT = "in context"
_RANDOM_DIM = 100  # It is fixed, so that all runs on a corpus share one row for chance.


@dataclasses.dataclass(frozen=True)
class SenseScorer:
    """Scores models on the benchmarks, and records the scores under one method's name and seed."""

    method: str
    seed: int
    benchmarks: Benchmarks
    unknown: str = "drop"

    def score_model(self, model: Model) -> list[Record]:
        records = self._score_pairs(model)
        if has_senses(model):
            records += self._score_senses(model)
            size = Score(evaluation.mean_parameters(model))
            records.append(self._record(SPLITTING, "mean parameters a word", size))
        return records

    def score_chance(self, model: Model) -> list[Record]:
        """Scores random Gaussians for the model's words, and random tags of their senses."""
        rng = np.random.default_rng(self.seed)
        word_count = len(model.words)
        params = Mixture(
            logits=np.zeros((word_count, 1), np.float32),
            means=rng.standard_normal((word_count, 1, _RANDOM_DIM), np.float32),
            log_variances=rng.standard_normal((word_count, 1, 1), np.float32),
        )
        random_model = Model(model.words, model.counts, params, tokenizer=model.tokenizer)
        records = self._score_pairs(random_model)
        if has_senses(model):
            records += select(self._score_senses(_RandomTagger(model, rng)), task=AGREEMENT)
        return [dataclasses.replace(record, method=RANDOM) for record in records]

    def score_wide_window(self, model: Model, corpus: Corpus) -> list[Record]:
        baseline = WideWindow(model, corpus, self.benchmarks.sense_words())
        note = "The wide window is k-means on averages of the model's own word vectors."
        return [
            dataclasses.replace(record, method=WIDE_WINDOW, note=note)
            for record in self._score_senses(baseline)
        ]

    def score_pseudo_words(
        self, model: Model, corpus: Corpus, fit: Callable[[Corpus], Model]
    ) -> list[Record]:
        """Gives groups of unrelated words one spelling, and scores how well `fit` parts them again.

        The words come from the list of unambiguous nouns, if the model has most of that list.

        The second training is not checkpointed.
        """
        unambiguous_words = self.benchmarks.unambiguous_words
        if sum(word in model for word in unambiguous_words) > len(unambiguous_words) / 2:
            groups = evaluation.unrelated_groups(model, unambiguous_words)
            source = "the list of plain nouns"
        else:
            groups = evaluation.unrelated_groups(model)
            source = "those that the model left whole"
        note = (
            f"{len(groups)} groups of unrelated words, from {source}, were each given one spelling."
        )
        test = evaluation.pseudo_words(corpus, groups)
        retrained = fit(test.corpus)
        taggers: dict[str, SenseModel] = {
            self.method: retrained,
            WIDE_WINDOW: WideWindow(retrained, test.corpus, test.sizes),
        }
        records = []
        for method, tagger in taggers.items():
            by_word = evaluation.scores_by_word(tagger, test.uses)
            aris = np.array([agreement.ari for agreement in by_word.values()])
            right_number = evaluation.pseudo_scores(tagger, test).right_number
            scores = {
                "ARI": mean_over_items(item_ids(by_word), aris),
                "% with the right number of senses": Score(100 * right_number),
            }
            for metric, score in scores.items():
                record = self._record("Pseudo-words", metric, score)
                records.append(dataclasses.replace(record, method=method, note=note))
        return records

    def score_topics(
        self, model: Model, path: str, text_column: str, label_column: str, encoding: str
    ) -> list[Record]:
        """Scores how well a text's vector predicts its label, on a table's texts with one label."""
        all_texts, all_labels = read_labelled_texts(path, text_column, label_column, encoding)
        texts = []
        topics = []
        for text, labels in zip(all_texts, all_labels, strict=True):
            if len(labels) == 1:
                texts.append(text)
                topics.append(labels[0])
        rows, is_right = evaluation.topics_right(model, texts, topics)
        score = mean_over_items(item_ids(rows), 100.0 * is_right)
        task = f"Telling {label_column} from a text's vector"
        note = f"Logistic regression on encode, in five folds, of {len(rows):,} texts."
        record = self._record(task, "% right", score, headline=f"% right: {label_column}")
        return [dataclasses.replace(record, note=note)]

    # Benchmarks of word pairs

    def _score_pairs(self, model: Model) -> list[Record]:
        """Scores every benchmark of word pairs: similarity, SCWS, WiC and entailment."""
        require_choice("evaluation.unknown", self.unknown, UNKNOWN_WORD_NOTES)
        benchmarks = self.benchmarks
        if self.unknown == "unk":
            model = evaluation.with_unknown_row(model)
        elif self.unknown == "guess":
            sets = [*benchmarks.similarity.values(), *benchmarks.entailment.values()]
            model = evaluation.with_guesses(model, filter(None, [*sets, benchmarks.scws]))
        records = list(self._similarity(model))
        if benchmarks.scws:
            records += self._scws(model, benchmarks.scws)
        if benchmarks.wic:
            train, dev = benchmarks.wic
            records += self._wic(model, train, dev)
        for name, pairs in benchmarks.entailment.items():
            records += self._entailment_detection(model, name, pairs)
            records += self._entailment_direction(model, name, pairs)
        return records

    def _similarity(self, model: Model) -> Iterator[Record]:
        """Yields each similarity set's correlation, and the mean over the held-out sets."""
        sets = self.benchmarks.similarity
        has_mean = all(name in sets for name in HELD_OUT_SETS)
        scores = {name: _correlation(model, pairs) for name, pairs in sets.items()}
        for name, score in scores.items():
            headline = name if name in self.benchmarks.own or not has_mean else ""
            yield self._record(SIMILARITY, name, score, headline, _coverage(model, sets[name]))
        if not has_mean:
            return
        mean_score = average([scores[name] for name in HELD_OUT_SETS])
        yield self._record(SIMILARITY, "Mean", mean_score, headline="Similarity")
        if model.inventory is not None:  # The words were split, so the scores above are not AvgCos.
            by_avg_cos = [_correlation(model, sets[name], "AvgCos") for name in HELD_OUT_SETS]
            yield self._record(SIMILARITY, "Mean, by AvgCos", average(by_avg_cos))

    def _scws(self, model: Model, pairs: Pairs) -> Iterator[Record]:
        for metric in SCWS_METRICS:
            if _has_variances(model) or "KL" not in metric:
                headline = "SCWS, AvgCos" if metric == "AvgCos" else ""
                yield self._record(SCWS, metric, _correlation(model, pairs, metric), headline)
        yield self._record(SCWS, _ONE_VECTOR, _correlation(model, pairs, "mean_cos"))
        scorable, items = _scorable_pairs(model, pairs)
        score = spearman(items, evaluation.cosines_in_context(model, scorable), scorable.gold)
        yield self._record(SCWS, _IN_CONTEXT, score.times(100), known=_coverage(model, pairs))

    def _wic(self, model: Model, train: Pairs, dev: Pairs) -> Iterator[Record]:
        scorable_train = evaluation.scorable(model, train)
        scorable_dev, items = _scorable_pairs(model, dev)
        has_both_answers = len(set(scorable_train.gold)) == 2
        if has_both_answers and len(items) > 0:
            answers = evaluation.same_sense_answers(model, scorable_train, scorable_dev)
            score = mean_over_items(items, np.where(answers == scorable_dev.gold, 100.0, 0.0))
            yield self._record(WIC, "accuracy", score, known=_coverage(model, dev))

    def _entailment_detection(self, model: Model, name: str, pairs: Pairs) -> Iterator[Record]:
        """Scores how well the model ranks true pairs above false pairs."""
        scorable, items = _scorable_pairs(model, pairs)
        if len(set(scorable.gold)) < 2:
            return
        max_cos, with_frequency, entails = (
            average_precision(items, ranking, scorable.gold).times(100)
            for ranking in evaluation.entailment_rankings(model, scorable)
        )
        if _has_variances(model):
            headline = f"AP: {name}" if name == "Baroni" or name in self.benchmarks.own else ""
            yield self._record(DETECTION, f"{name}, entails", entails, headline)
        yield self._record(DETECTION, f"{name}, MaxCos", max_cos, known=_coverage(model, pairs))
        yield self._record(DETECTION, f"{name}, MaxCos × frequency", with_frequency)
        detection = evaluation.detection(model, pairs)
        yield self._record(_THRESHOLDS, f"{name}, precision", Score(detection.best_precision))
        yield self._record(_THRESHOLDS, f"{name}, accuracy", Score(detection.best_accuracy))
        yield self._record(_THRESHOLDS, f"{name}, F1", Score(detection.best_f1))

    def _entailment_direction(self, model: Model, name: str, pairs: Pairs) -> Iterator[Record]:
        """Scores how often the model can tell which word of a true pair is the broader."""
        true_pairs = pairs.where(pairs.gold)
        scorable, items = _scorable_pairs(model, true_pairs)
        if len(items) == 0:
            return
        frequency, entails, kl_approx = (
            mean_over_items(items, 100 * credits)
            for credits in evaluation.directions_right(model, scorable)
        )
        if _has_variances(model):
            yield self._record(DIRECTION, f"{name}, entails", entails)
            yield self._record(DIRECTION, f"{name}, KL_approx", kl_approx)
        coverage = _coverage(model, true_pairs)
        yield self._record(DIRECTION, f"{name}, frequency", frequency, known=coverage)

    # Benchmarks of senses

    def _score_senses(self, model: SenseModel) -> list[Record]:
        """Scores agreement with labelled senses, and the share of each word list that is split."""
        records: list[Record] = []
        for name, uses in self.benchmarks.senses.items():
            # A published set with no known word may be in another language, so it is skipped. A
            # user's own set with no known word is an error, which scoring it will raise.
            if name in self.benchmarks.own or any(word in model for word in uses.words):
                records += self._agreement(model, name, uses)
        for name, words in self.benchmarks.word_lists.items():
            known_words = [word for word in words if word in model]
            if known_words:
                # This score has no items, and so no verdict: higher is better for only one list.
                score = Score(100 * evaluation.split_share(model, known_words))
                coverage = f"{len(known_words)}/{len(words)}"
                records.append(self._record(SPLITTING, f"% of {name} split", score, known=coverage))
        return records

    def _agreement(self, model: SenseModel, name: str, uses: LabelledUses) -> Iterator[Record]:
        """Yields the ARI, V-measure and paired F between the model's senses and the labels."""
        with warnings.catch_warnings():
            if name not in self.benchmarks.own:  # The table's note will count the unknown words.
                warnings.simplefilter("ignore")
            by_word = evaluation.scores_by_word(model, uses)
        if not by_word:
            return
        items = item_ids(by_word)
        aris, v_measures, paired_fs = np.transpose(list(by_word.values()))  # [words] each.
        words = set(uses.words)
        coverage = f"{sum(word in model for word in words)}/{len(words)}"
        yield self._record(
            AGREEMENT, f"ARI on {name}", mean_over_items(items, aris), f"ARI: {name}", coverage
        )
        yield self._record(AGREEMENT, f"V-measure on {name}", mean_over_items(items, v_measures))
        yield self._record(AGREEMENT, f"paired F on {name}", mean_over_items(items, paired_fs))

    def _record(
        self, task: str, metric: str, score: Score, headline: str = "", known: str = ""
    ) -> Record:
        note = _TASK_NOTES.get(task, "")
        if task in (SIMILARITY, SCWS):
            note += f" {UNKNOWN_WORD_NOTES[self.unknown]}"
        return Record(
            method=self.method,
            data="",
            task=task,
            metric=metric,
            seed=self.seed,
            score=score,
            headline=headline,
            note=note,
            known=known,
        )


class _RandomTagger:
    """A SenseModel that gives each use of a model's words one of two senses, at random."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self._model = model
        self._rng = rng

    def __contains__(self, word: object) -> bool:
        return word in self._model

    def senses(self, word: str) -> Mapping[int, float]:
        return {0: 0.5, 1: 0.5}

    def disambiguate_all(self, uses: Iterable[object]) -> np.ndarray:
        return self._rng.dirichlet([1, 1], len(list(uses)))


def has_senses(model: Model) -> bool:
    """Returns whether the model has room for more than one component in a word's mixture."""
    return model.params.logits.shape[1] > 1


def _has_variances(model: Model) -> bool:
    """Returns False for ordinary word vectors, whose log variances are all 0."""
    return bool(np.any(model.params.log_variances))


def _scorable_pairs(model: Model, pairs: Pairs) -> tuple[Pairs, np.ndarray]:
    """Returns the pairs that the model can score, and their item ids."""
    scorable = evaluation.scorable(model, pairs)
    items = item_ids(zip(pairs.first, pairs.second, strict=True))
    if len(scorable.gold) < len(pairs.gold):
        items = items[evaluation.is_known(model, pairs)]
    return scorable, items


def _correlation(model: Model, pairs: Pairs, metric: str | None = None) -> Score:
    """Returns Spearman's correlation × 100 between the model's similarities and the ratings."""
    scorable, items = _scorable_pairs(model, pairs)
    similarities = model.similarity(scorable.first, scorable.second, metric)
    return spearman(items, similarities, scorable.gold).times(100)


def _coverage(model: Model, pairs: Pairs) -> str:
    return f"{int(evaluation.is_known(model, pairs).sum())}/{len(pairs.gold)}"


def comparisons(records: Sequence[Record]) -> Iterator[Comparison]:
    """Pairs a run's model with its baselines, and with simple rules on the model's own vectors."""
    ours = select(records, method=THIS_MODEL)
    for record in ours:
        if record.headline and record.task in (SIMILARITY, AGREEMENT):
            yield _against_baselines(record, records)
    yield Comparison(
        "Likeness of words in sentences (SCWS)",
        ours=select(ours, metric=_IN_CONTEXT),
        baselines={_ONE_VECTOR: select(ours, metric=_ONE_VECTOR)},
    )
    detection = select(ours, task=DETECTION)
    yield Comparison(
        "Is one a kind of the other? (mean AP)",
        ours=_average_over_sets(detection, "entails"),
        baselines={
            "likeness alone": _average_over_sets(detection, "MaxCos"),
            "likeness × the frequency rule": _average_over_sets(detection, "MaxCos × frequency"),
        },
    )
    direction = select(ours, task=DIRECTION)
    yield Comparison(
        "Which word is the broader? (mean % right)",
        ours=_average_over_sets(direction, "entails"),
        baselines={"the frequency rule": _average_over_sets(direction, "frequency")},
    )


def _against_baselines(our_record: Record, all_records: Sequence[Record]) -> Comparison:
    """Pairs a score of similarity or agreement with the same score of each baseline but chance."""
    records = select(all_records, headline=our_record.headline)
    if our_record.task == AGREEMENT:
        task = f"Telling senses apart ({our_record.metric}, × 100)"
        records = [dataclasses.replace(record, score=record.score.times(100)) for record in records]
    else:
        task = f"Likeness of words (Spearman, {our_record.metric})"
    baselines = [name for name in methods_in(all_records) if name not in (THIS_MODEL, RANDOM)]
    return Comparison(
        task,
        ours=select(records, method=THIS_MODEL),
        baselines={name: select(records, method=name) for name in baselines},
    )


def _average_over_sets(records: Sequence[Record], rule: str) -> list[Record]:
    """Averages one rule's scores over the entailment sets, whose metrics are named "SET, RULE"."""
    return average_over_tasks(
        dataclasses.replace(record, metric=rule)
        for record in records
        if record.metric.endswith(f", {rule}")
    )
