"""The scores of a model of words: similarity, entailment and agreement with labelled senses."""

import dataclasses
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from embedcore.errors import require_choice
from embedcore.io.benchmarks import LabelledUses, Pairs, read_labelled_texts
from experiments.data.benchmarks import Benchmarks
from experiments.scoring import pivots, records
from experiments.scoring.records import RANDOM, THIS_MODEL, Record, Score, average, select
from experiments.scoring.verdicts import Comparison
from mixtures import Corpus, Mixture, Model, evaluation
from mixtures.baselines import WideWindow
from mixtures.evaluation import SenseModel, scores_by_word, topics_right

UNKNOWN_WORDS = {
    "drop": "Pairs with an unknown word are dropped.",
    "unk": "All unknown words share one row.",
    "guess": "Unknown words are guessed from their form where it allows, or else dropped.",
}
WIDE_WINDOW = "Wide window"

SIMILARITY, SCWS, WIC = "Word similarity", "SCWS", "WiC"
DETECTION = "Entailment: average precision"
THRESHOLDS = "Entailment: MaxCos at its best threshold"
DIRECTION = "Entailment: % of true pairs put the right way round"
AGREEMENT, SPLITTING, PSEUDO = "Agreement with labelled senses", "Words split", "Pseudo-words"

_RANDOM_DIM = 100  # Whatever the model's, so that all runs on a corpus share one row for chance.
_ONE_VECTOR, _IN_CONTEXT = "one vector a word", "in context"
_ABOUT_WIDE_WINDOW = "The wide window is k-means on averages of the model's own word vectors."
_NOTES = {
    SIMILARITY: "Spearman × 100. SL is SimLex-999 and WS is WordSim-353. A model of split words "
    "uses the cosine of its mixtures' means, and others AvgCos. A mean leaves out the tuning sets, "
    "MEN and MT-771.",
    SCWS: "Spearman × 100. Only the last column reads the contexts: it weights AvgCos by each "
    "sense's probability. Random vectors score well over 0, as many pairs are a word with itself.",
    WIC: "The percentage right on the dev split. The threshold comes from the train split.",
    DETECTION: "True pairs are ranked against false ones: by entails, by MaxCos, and by that times "
    "the frequency rule, which says that the commoner word is the broader.",
    THRESHOLDS: 'These are word2gm\'s measures, whose "best AP" is this accuracy.',
    DIRECTION: "entails compares the KL both ways between the two closest senses, and KL_approx "
    "between the whole mixtures. The frequency rule says that the commoner word is the broader.",
    AGREEMENT: "Each is 1 at best. V-measure favours many senses, and paired F favours few.",
    SPLITTING: "CoarseWSD-20's words should be given several senses, and plain nouns should not.",
}


@dataclasses.dataclass(frozen=True)
class Scorer:
    """Scores one method, with one seed."""

    method: str
    seed: int
    benchmarks: Benchmarks
    unknown: str = "drop"

    def of_model(self, model: Model) -> list[Record]:
        scored = self.of_pairs(model)
        if model.params.logits.shape[1] > 1:
            scored += self.of_senses(model)
            size = Score(evaluation.mean_parameters(model))
            scored.append(self._record(SPLITTING, "mean parameters a word", size))
        return scored

    def of_chance(self, model: Model) -> list[Record]:
        """Of random Gaussians for the same words, and of random tags."""
        rng, words = np.random.default_rng(self.seed), len(model.words)
        means = rng.standard_normal((words, 1, _RANDOM_DIM), np.float32)
        log_variances = rng.standard_normal((words, 1, 1), np.float32)
        params = Mixture(np.zeros((words, 1), np.float32), means, log_variances)
        random = Model(model.words, model.counts, params, tokenizer=model.tokenizer)
        scorer = dataclasses.replace(self, method=RANDOM)
        scored = scorer.of_pairs(random)
        if model.params.logits.shape[1] > 1:
            scored += select(scorer.of_senses(_RandomTags(model, rng)), task=AGREEMENT)
        return scored

    def of_wide_window(self, model: Model, corpus: Corpus) -> list[Record]:
        baseline = WideWindow(model, corpus, self.benchmarks.sense_words())
        scored = dataclasses.replace(self, method=WIDE_WINDOW).of_senses(baseline)
        return [dataclasses.replace(record, note=_ABOUT_WIDE_WINDOW) for record in scored]

    def of_pairs(self, model: Model) -> list[Record]:
        require_choice("evaluation.unknown", self.unknown, UNKNOWN_WORDS)
        benchmarks = self.benchmarks
        if self.unknown == "unk":
            model = evaluation.with_unknown_row(model)
        elif self.unknown == "guess":
            sets = [*benchmarks.similarity.values(), *benchmarks.entailment.values()]
            model = evaluation.with_guesses(model, filter(None, [*sets, benchmarks.scws]))
        scored = [*self._similarity(model)]
        if benchmarks.scws:
            scored += self._scws(model, benchmarks.scws)
        if benchmarks.wic:
            scored += self._wic(model, *benchmarks.wic)
        for name, pairs in benchmarks.entailment.items():
            scored += [*self._detection(model, name, pairs), *self._direction(model, name, pairs)]
        return scored

    def of_senses(self, model: SenseModel) -> list[Record]:
        scored: list[Record] = []
        for name, uses in self.benchmarks.senses.items():
            # A published set may be in another language than the model. The user's own must fit.
            if name in self.benchmarks.own or any(word in model for word in uses.words):
                scored += self._agreement(model, name, uses)
        for name, words in self.benchmarks.word_lists.items():
            known = [word for word in words if word in model]
            if known:  # It has no items, and so no verdict: more is better for only one list.
                share = Score(100 * evaluation.split_share(model, known))
                coverage = f"{len(known)}/{len(words)}"
                scored.append(self._record(SPLITTING, f"% of {name} split", share, known=coverage))
        return scored

    def of_pseudo_words(
        self, model: Model, corpus: Corpus, fit: Callable[[Corpus], Model]
    ) -> list[Record]:
        """Trains again by `fit`. The groups are of plain nouns, if the corpus has most of those."""
        plain = self.benchmarks.plain_words
        is_listed = 2 * sum(word in model for word in plain) > len(plain)
        groups = evaluation.unrelated_groups(model, plain if is_listed else None)
        test = evaluation.pseudo_words(corpus, groups)
        retrained = fit(test.corpus)
        rivals: dict[str, SenseModel] = {
            self.method: retrained,
            WIDE_WINDOW: WideWindow(retrained, test.corpus, test.sizes),
        }
        source = "the list of plain nouns" if is_listed else "those that the model left whole"
        note = (
            f"{len(groups)} groups of unrelated words, from {source}, were each given one spelling."
        )
        scored = []
        for method, rival in rivals.items():
            by_word = scores_by_word(rival, test.uses)
            ari = records.mean(
                records.item_ids(by_word), np.array([s.ari for s in by_word.values()])
            )
            right = Score(100 * evaluation.pseudo_scores(rival, test)[1])
            for metric, score in [("ARI", ari), ("% with the right number of senses", right)]:
                record = self._record(PSEUDO, metric, score)
                scored.append(dataclasses.replace(record, method=method, note=note))
        return scored

    def of_topics(
        self, model: Model, path: str, text_column: str, label_column: str, encoding: str
    ) -> list[Record]:
        """On the texts of a table that have exactly one label."""
        labelled = zip(*read_labelled_texts(path, text_column, label_column, encoding), strict=True)
        single = [(text, labels[0]) for text, labels in labelled if len(labels) == 1]
        rows, right = topics_right(model, [text for text, _ in single], [one for _, one in single])
        score = records.mean(records.item_ids(rows), 100.0 * right)
        task = f"Telling {label_column} from a text's vector"
        note = f"Logistic regression on encode, in five folds, of {len(rows):,} texts."
        record = self._record(task, "% right", score, headline=f"% right: {label_column}")
        return [dataclasses.replace(record, note=note)]

    def _similarity(self, model: Model) -> Iterator[Record]:
        sets = self.benchmarks.similarity
        has_mean = set(pivots.SETS_IN_THE_MEAN) <= set(sets)
        scores = {name: _correlation(model, pairs) for name, pairs in sets.items()}
        for name, score in scores.items():
            is_headline = name in self.benchmarks.own or not has_mean
            known = _coverage(model, sets[name])
            yield self._record(SIMILARITY, name, score, name if is_headline else "", known)
        if not has_mean:
            return
        held_out = pivots.SETS_IN_THE_MEAN
        yield self._record(
            SIMILARITY, "Mean", average([scores[name] for name in held_out]), "Similarity"
        )
        if model.inventory is not None:
            by_avg_cos = average([_correlation(model, sets[name], "AvgCos") for name in held_out])
            yield self._record(SIMILARITY, "Mean, by AvgCos", by_avg_cos)

    def _scws(self, model: Model, pairs: Pairs) -> Iterator[Record]:
        for metric in pivots.SCWS_METRICS:
            if _has_variances(model) or "KL" not in metric:
                headline = "SCWS, AvgCos" if metric == "AvgCos" else ""
                yield self._record(SCWS, metric, _correlation(model, pairs, metric), headline)
        yield self._record(SCWS, _ONE_VECTOR, _correlation(model, pairs, "mean_cos"))
        known, items = _scorable(model, pairs)
        score = records.spearman(items, evaluation.cosines_in_context(model, known), known.gold)
        yield self._record(SCWS, _IN_CONTEXT, score.times(100), known=_coverage(model, pairs))

    def _wic(self, model: Model, train: Pairs, dev: Pairs) -> Iterator[Record]:
        train, (known, items) = evaluation.scorable(model, train), _scorable(model, dev)
        if len(set(train.gold)) == 2 and len(items):
            right = evaluation.same_sense_answers(model, train, known) == known.gold
            score = records.mean(items, 100.0 * right)
            yield self._record(WIC, "accuracy", score, known=_coverage(model, dev))

    def _detection(self, model: Model, name: str, pairs: Pairs) -> Iterator[Record]:
        known, items = _scorable(model, pairs)
        if len(set(known.gold)) < 2:
            return
        cosine, with_frequency, entails = (
            records.average_precision(items, ranking, known.gold).times(100)
            for ranking in evaluation.entailment_rankings(model, known)
        )
        if _has_variances(model):
            headline = f"AP: {name}" if name == "Baroni" or name in self.benchmarks.own else ""
            yield self._record(DETECTION, f"{name}, entails", entails, headline)
        yield self._record(DETECTION, f"{name}, MaxCos", cosine, known=_coverage(model, pairs))
        yield self._record(DETECTION, f"{name}, MaxCos × frequency", with_frequency)
        best = evaluation.detection(model, pairs)
        yield self._record(THRESHOLDS, f"{name}, precision", Score(best.best_precision))
        yield self._record(THRESHOLDS, f"{name}, accuracy", Score(best.best_accuracy))
        yield self._record(THRESHOLDS, f"{name}, F1", Score(best.best_f1))

    def _direction(self, model: Model, name: str, pairs: Pairs) -> Iterator[Record]:
        true_pairs = pairs.where(pairs.gold)
        known, items = _scorable(model, true_pairs)
        if not len(items):
            return
        frequency, entails, whole = (
            records.mean(items, 100 * right) for right in evaluation.directions_right(model, known)
        )
        if _has_variances(model):
            yield self._record(DIRECTION, f"{name}, entails", entails)
            yield self._record(DIRECTION, f"{name}, KL_approx", whole)
        coverage = _coverage(model, true_pairs)
        yield self._record(DIRECTION, f"{name}, frequency", frequency, known=coverage)

    def _agreement(self, model: SenseModel, name: str, uses: LabelledUses) -> Iterator[Record]:
        with warnings.catch_warnings():
            if name not in self.benchmarks.own:  # The table gives the coverage.
                warnings.simplefilter("ignore")
            by_word = scores_by_word(model, uses)
        if not by_word:
            return
        ari, v_measure, paired_f = (
            records.mean(records.item_ids(by_word), values)
            for values in np.transpose([*by_word.values()])
        )
        words = set(uses.words)
        coverage = f"{sum(word in model for word in words)}/{len(words)}"
        yield self._record(AGREEMENT, f"ARI on {name}", ari, f"ARI: {name}", coverage)
        yield self._record(AGREEMENT, f"V-measure on {name}", v_measure)
        yield self._record(AGREEMENT, f"paired F on {name}", paired_f)

    def _record(
        self, task: str, metric: str, score: Score, headline: str = "", known: str = ""
    ) -> Record:
        note = _NOTES.get(task, "")
        if task in (SIMILARITY, SCWS):
            note += f" {UNKNOWN_WORDS[self.unknown]}"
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


class _RandomTags:
    """Gives each use of the model's words one of two senses, by chance."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self._model, self._rng = model, rng

    def __contains__(self, word: Any) -> bool:
        return word in self._model

    def senses(self, word: str) -> Mapping[int, float]:
        return {0: 0.5, 1: 0.5}

    def disambiguate_all(self, uses: Iterable[Any]) -> np.ndarray:
        return self._rng.dirichlet([1, 1], len(list(uses)))


def _scorable(model: Model, pairs: Pairs) -> tuple[Pairs, np.ndarray]:
    """The pairs that the model can score, and their ids."""
    known, items = (
        evaluation.scorable(model, pairs),
        records.item_ids(zip(pairs.first, pairs.second, strict=True)),
    )
    if len(known.gold) < len(pairs.gold):
        items = items[evaluation.is_known(model, pairs)]
    return known, items


def _correlation(model: Model, pairs: Pairs, metric: str | None = None) -> Score:
    known, items = _scorable(model, pairs)
    similarities = model.similarity(known.first, known.second, metric)
    return records.spearman(items, similarities, known.gold).times(100)


def _coverage(model: Model, pairs: Pairs) -> str:
    return f"{int(evaluation.is_known(model, pairs).sum())}/{len(pairs.gold)}"


def _has_variances(model: Model) -> bool:
    return bool(np.any(model.params.log_variances))


def comparisons(scored: Sequence[Record]) -> Iterator[Comparison]:
    """This model against any rivals that were run, and against simple rules on its own vectors."""
    ours = select(scored, method=THIS_MODEL)
    rivals = [
        name
        for name in dict.fromkeys(each.method for each in scored)
        if name not in (THIS_MODEL, RANDOM)
    ]

    for record in ours:
        if record.headline and record.task in (SIMILARITY, AGREEMENT):
            scale = 100 if record.task == AGREEMENT else 1
            scores = {
                name: [
                    dataclasses.replace(each, score=each.score.times(scale))
                    for each in select(scored, method=name, headline=record.headline)
                ]
                for name in [THIS_MODEL, *rivals]
            }
            task = f"Likeness of words (Spearman, {record.metric})"
            if record.task == AGREEMENT:
                task = f"Telling senses apart ({record.metric}, × 100)"
            yield Comparison(task, scores.pop(THIS_MODEL), scores)

    rule = {_ONE_VECTOR: select(ours, metric=_ONE_VECTOR)}
    yield Comparison(
        "Likeness of words in sentences (SCWS)", select(ours, metric=_IN_CONTEXT), rule
    )

    def over_lists(task: str, ranking: str) -> list[Record]:
        lists = [each for each in select(ours, task=task) if each.metric.endswith(f", {ranking}")]
        return (
            [dataclasses.replace(lists[0], score=average([each.score for each in lists]))]
            if lists
            else []
        )

    rules = {
        "likeness alone": over_lists(DETECTION, "MaxCos"),
        "likeness × the frequency rule": over_lists(DETECTION, "MaxCos × frequency"),
    }
    yield Comparison(
        "Is one a kind of the other? (mean AP)", over_lists(DETECTION, "entails"), rules
    )
    rule = {"the frequency rule": over_lists(DIRECTION, "frequency")}
    yield Comparison(
        "Which word is the broader? (mean % right)", over_lists(DIRECTION, "entails"), rule
    )
