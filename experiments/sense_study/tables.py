"""The paper's tables, for any number of models, beside chance, simple rules and its figures."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from embedcore.errors import require_choice
from embedcore.io.pairs import Pairs
from experiments.runs.tables import Table
from experiments.runs.verdicts import Comparison
from experiments.sense_study import catalog
from experiments.sense_study.catalog import Benchmarks
from experiments.sense_study.noise import correlation_noise, noise_of_mean, share_noise
from mixtures import Model
from mixtures.evaluation import pairs as pair_scores

UNKNOWN_WORDS = {
    "drop": "Pairs with an unknown word are dropped.",
    "unk": "All unknown words share one row.",
    "guess": "Unknown words are guessed from their form where it allows, or else dropped.",
}
_ABOUT_PAPER = "The paper trained on text8: on any other corpus, its figures are not comparable."
_AMBIGUOUS = ("rock", "star", "plane", "bank", "phone")

Models = Mapping[str, Model]
Results = Iterator[Table | Comparison]  # Each comparison is of the first model.


def neighbours_table(
    model: Model, words: Sequence[str] = (), title: str = "Neighbours of each sense"
) -> Table:
    """For `words`, or else for the paper's examples and the model's own most ambiguous words."""
    if not words:
        # A rare word's neighbours are noise.
        examples = [w for w in _AMBIGUOUS if w in model and model.counts[model.index(w)] >= 40]
        among = min(5000, max(10, len(model.words) // 10))
        found = [word for word, _ in model.most_ambiguous(7, among=among)]
        words = [*dict.fromkeys([*examples, *found])][:7]
    rows = [
        [
            word,
            sense,
            weight,
            ", ".join(
                f"{other}:{its}" if len(model.senses(other)) > 1 else other
                for other, its, _ in model.most_similar(word, sense, 7)
            ),
        ]
        for word in words
        if word in model
        for sense, weight in model.senses(word).items()
    ]
    absent = ", ".join(word for word in words if word not in model)
    note = f"Not in the vocabulary: {absent}." if absent else ""
    return Table(title, ["word", "sense", "share", "neighbours"], rows, note)


def score_tables(
    models: Models,
    benchmarks: Benchmarks,
    unknown: str = "drop",
    published: Sequence[str] = ("GM_KL",),
) -> Results:
    """`published` names the methods whose figures in the paper to show."""
    require_choice("evaluation.unknown", unknown, UNKNOWN_WORDS)
    if unknown == "unk":
        models = {name: pair_scores.with_unknown_row(model) for name, model in models.items()}
    elif unknown == "guess":
        sets = [*benchmarks.similarity.values(), *benchmarks.entailment.values()]
        sets += [benchmarks.scws] if benchmarks.scws else []
        models = {name: pair_scores.with_guesses(model, sets) for name, model in models.items()}
    yield _similarity(models, benchmarks.similarity, published, unknown)
    if benchmarks.scws:
        yield from _scws(models, benchmarks.scws, published, UNKNOWN_WORDS[unknown])
    if benchmarks.wic:
        yield _wic(models, *benchmarks.wic)
    if benchmarks.entailment:
        yield from _entailment(models, benchmarks.entailment)


def _coverage(models: Sequence[Model], pairs: Pairs) -> str:
    known = dict.fromkeys(int(pair_scores.is_known(model, pairs).sum()) for model in models)
    return f"{', '.join(map(str, known))}/{len(pairs.gold)}"


def _known(model: Model, pairs: Pairs) -> int:
    return len(pair_scores.scorable(model, pairs).gold)


def _has_variances(model: Model) -> bool:
    return bool(np.any(model.params.log_variances))


def _similarity(
    models: Models, sets: Mapping[str, Pairs], published: Sequence[str], unknown: str
) -> Table:
    def column(model: Model, metric: str | None = None) -> dict[str, float]:
        return {name: pair_scores.similarity(model, pairs, metric) for name, pairs in sets.items()}

    held_out = [name for name in catalog.PUBLISHED_SETS if name not in catalog.TUNING_SETS]
    has_mean, first = set(held_out) <= set(sets), next(iter(models.values()))
    columns = {name: column(model) for name, model in models.items()}
    note = UNKNOWN_WORDS[unknown]
    columns["noise"] = {
        name: correlation_noise(score, _known(first, sets[name]))
        for name, score in columns[next(iter(models))].items()
    }
    if len(models) == 1:
        if unknown == "drop":
            columns["all pairs"] = column(pair_scores.with_unknown_row(first))
        recorded = zip(catalog.PUBLISHED_SETS, catalog.RECORDED_SKIP_GRAM, strict=True)
        columns["skip-gram on Wikispeedia"] = dict(recorded)
        note += " No rival was trained on this corpus: experiments.gmkl_study trains skip-gram."
    for method in published:
        figures = zip(catalog.PUBLISHED_SETS, catalog.PUBLISHED_AVG_COS[method], strict=True)
        columns[f"paper's {method}"] = dict(figures)

    rows: list[list[Any]] = [
        [name, _coverage([*models.values()], pairs)]
        + [scores.get(name, np.nan) for scores in columns.values()]
        for name, pairs in sets.items()
    ]
    if has_mean:
        means = {
            heading: (noise_of_mean if heading == "noise" else np.mean)([own[s] for s in held_out])
            for heading, own in columns.items()
        }
        rows.append(["mean", "", *means.values()])
        if any(model.inventory for model in models.values()):
            plain = {f"paper's {method}": means[f"paper's {method}"] for method in published}
            for name, model in models.items():
                plain[name] = np.mean([*map(column(model, "AvgCos").__getitem__, held_out)])
            rows.append(["mean, by AvgCos", "", *(plain.get(each, np.nan) for each in columns)])
        note += f" The mean leaves out the tuning sets, {' and '.join(catalog.TUNING_SETS)}."
    headings = ["set", "known pairs", *columns]
    note += " Chance is 0. SL is SimLex-999 and WS is WordSim-353."
    note += " A model of split words uses the cosine of its mixtures' means, and others AvgCos."
    if published:
        note += f" {_ABOUT_PAPER}"
        if unknown != "unk":
            note += " Dropping pairs also flatters a score beside them, above all on RW."
    return Table("Word similarity: Spearman × 100", headings, rows, note)


def _scws(models: Models, pairs: Pairs, published: Sequence[str], note: str) -> Results:
    def row(name: str, model: Model) -> list[Any]:
        scores = [
            pair_scores.similarity(model, pairs, metric)
            if _has_variances(model) or "KL" not in metric
            else None
            for metric in [*catalog.PUBLISHED_METRICS, "mean_cos"]
        ]
        return [
            name,
            _coverage([model], pairs),
            *scores,
            pair_scores.similarity_in_context(model, pairs),
        ]

    rows = [row(name, model) for name, model in models.items()]
    *_, whole, in_context = rows[0]
    noise = correlation_noise(in_context, _known(next(iter(models.values())), pairs))
    task = "Likeness of words in sentences (SCWS)"
    yield Comparison(task, in_context, "one vector a word", whole, noise)
    rows += [[f"paper's {m}", "", *catalog.PUBLISHED_SCWS[m], None, None] for m in published]
    columns = [
        "model",
        "known pairs",
        *catalog.PUBLISHED_METRICS,
        "one vector a word",
        "in context",
    ]
    note += (
        " Only the last column reads the contexts: it weights AvgCos by each sense's probability. "
        "The one before it is its baseline, the cosine of the mixtures' means. Chance is 0."
    )
    note += f" {_ABOUT_PAPER}" * bool(published)
    yield Table("SCWS: Spearman × 100", columns, rows, note)


def _wic(models: Models, train: Pairs, dev: Pairs) -> Table:
    rows = [
        [name, _coverage([model], dev), pair_scores.same_sense_accuracy(model, train, dev), 50.0]
        for name, model in models.items()
    ]
    note = "The threshold comes from the train split."
    return Table("WiC: accuracy on dev", ["model", "known pairs", "accuracy", "chance"], rows, note)


def _entailment(models: Models, sets: Mapping[str, Pairs]) -> Results:
    detections, directions = [], []
    first: dict[str, tuple[pair_scores.Detection, pair_scores.Direction, int]] = {}
    for set_name, pairs in sets.items():
        for name, model in models.items():
            detection, direction = (
                pair_scores.detection(model, pairs),
                pair_scores.direction(model, pairs),
            )
            if not _has_variances(model):
                detection = detection._replace(ap_entails=np.nan)
                direction = pair_scores.Direction(direction.frequency)
            gold = pair_scores.scorable(model, pairs).gold
            true = 100 * gold.mean() if len(gold) else np.nan
            precision, accuracy, f1, *averages = detection
            scores = [precision, accuracy, 100 - true, f1, 200 * true / (100 + true), true]
            detections.append([set_name, name, _coverage([model], pairs), *scores, *averages])
            true_pairs = _coverage([model], pairs.where(pairs.gold))
            directions.append([set_name, name, true_pairs, *direction])
            first.setdefault(set_name, (detection, direction, int(gold.sum())))
    yield from _entailment_comparisons(first)
    which = ["set", "model", "known pairs"]
    yield from [
        Table(
            "Entailment: telling true pairs from false",
            [*which, "precision", "accuracy", "always false", "F1", "always true"]
            + ["AP chance", "AP cos", "AP cos×freq", "AP entails"],
            detections,
            "Precision, accuracy and F1 are by MaxCos, each at its best threshold; word2gm's "
            '"best AP" is this accuracy. Beside accuracy and F1 is what one fixed answer scores. '
            "AP is average precision; its chance level is also that of precision. freq is the "
            "rule that the commoner word is the broader.",
        ),
        Table(
            "Entailment: % of true pairs put the right way round",
            [*which, "freq", "entails", "entails where freq fails", "KL_approx"],
            directions,
            "entails compares the KL both ways between the two closest senses; KL_approx, "
            "between the whole mixtures. The baseline is freq, and chance is 50.",
        ),
    ]


def _entailment_comparisons(scores: Mapping[str, tuple[Any, ...]]) -> Results:
    """From each list's Detection, Direction and number of true pairs."""
    rivals = {"ap_max_cos": "likeness alone", "frequency": "the frequency rule"}
    rivals["ap_cosine_times_frequency"] = "likeness × the frequency rule"
    for task, part, ours in [
        ("Is one a kind of the other? (AP", 0, "ap_entails"),
        ("Which word is the broader? (% right", 1, "entails"),
    ]:
        found = {name: own[part]._asdict() for name, own in scores.items()}
        if found := {name: own for name, own in found.items() if not np.isnan(own[ours])}:
            first = next(iter(found))
            means = {key: np.mean([own[key] for own in found.values()]) for key in found[first]}
            best = max(sorted(rivals.keys() & means), key=means.__getitem__)
            noise = noise_of_mean([share_noise(found[n][ours], scores[n][2]) for n in found])
            scope = f"mean of {len(found)} lists" if len(found) > 1 else first
            yield Comparison(f"{task}, {scope})", means[ours], rivals[best], means[best], noise)
