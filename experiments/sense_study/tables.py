"""The paper's tables, for any number of models, beside chance, simple rules and its figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from embedcore.errors import require_choice
from embedcore.io.pairs import Pairs
from experiments.runs.tables import Table
from experiments.runs.verdicts import verdict
from experiments.sense_study import catalog
from experiments.sense_study.catalog import Benchmarks
from experiments.sense_study.references import Recorded, correlation_noise, noise_of_mean
from mixtures import Model
from mixtures.evaluation import pairs as pair_scores

UNKNOWN_WORDS = {
    "drop": "Pairs with an unknown word are dropped.",
    "unk": "All unknown words share one row.",
    "guess": "Unknown words are guessed from their form where it allows, or else dropped.",
}
_ABOUT_PAPER = "The paper trained on text8: on any other corpus, its figures are not comparable."
_ABOUT_RECORDED = "Skip-gram's figures were recorded earlier, on this corpus."
_AMBIGUOUS = ("rock", "star", "plane", "bank", "phone")

Models = Mapping[str, Model]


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
    recorded: Recorded | None = None,
) -> list[Table]:
    """`published` names the methods whose figures in the paper to show.

    `recorded` is for a single model, with no rival beside it: the figures of any rivals trained
    earlier. Even if empty, it adds each score's noise, and the score with no pair dropped.
    """
    require_choice("evaluation.unknown", unknown, UNKNOWN_WORDS)
    if unknown == "unk":
        models = {name: pair_scores.with_unknown_row(model) for name, model in models.items()}
    elif unknown == "guess":
        sets = [*benchmarks.similarity.values(), *benchmarks.entailment.values()]
        sets += [benchmarks.scws] if benchmarks.scws else []
        models = {name: pair_scores.with_guesses(model, sets) for name, model in models.items()}
    tables = [_similarity(models, benchmarks.similarity, published, unknown, recorded)]
    if benchmarks.scws:
        tables.append(
            _scws(models, benchmarks.scws, published, UNKNOWN_WORDS[unknown], recorded or {})
        )
    if benchmarks.wic:
        tables.append(_wic(models, *benchmarks.wic))
    if benchmarks.entailment:
        tables += _entailment(models, benchmarks.entailment)
    return tables


def _coverage(models: Sequence[Model], pairs: Pairs) -> str:
    known = dict.fromkeys(int(pair_scores.is_known(model, pairs).sum()) for model in models)
    return f"{', '.join(map(str, known))}/{len(pairs.gold)}"


def _has_variances(model: Model) -> bool:
    return bool(np.any(model.params.log_variances))


def _similarity(
    models: Models,
    sets: Mapping[str, Pairs],
    published: Sequence[str],
    unknown: str,
    recorded: Recorded | None,
) -> Table:
    def column(model: Model, metric: str | None = None) -> dict[str, float]:
        return {name: pair_scores.similarity(model, pairs, metric) for name, pairs in sets.items()}

    held_out = [name for name in catalog.PUBLISHED_SETS if name not in catalog.TUNING_SETS]
    has_mean, first = set(held_out) <= set(sets), next(iter(models.values()))
    columns = {name: column(model) for name, model in models.items()}
    note = UNKNOWN_WORDS[unknown]
    if recorded is not None:
        columns |= recorded
        columns["noise"] = {
            name: correlation_noise(score, len(pair_scores.scorable(first, sets[name]).gold))
            for name, score in columns[next(iter(models))].items()
        }
        if unknown == "drop":
            columns["all pairs"] = column(pair_scores.with_unknown_row(first))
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
    if recorded:
        at = headings.index("noise")
        headings.insert(at + 1, "verdict")
        for row in rows:
            row.insert(at + 1, verdict(row[2], np.max(row[3:at]), row[at]))
        note += f" {_ABOUT_RECORDED} The verdict is against the better of the two."
    elif recorded is not None:
        note += " No rival was trained on this corpus: experiments.gmkl_study trains skip-gram."
    else:
        note += " A gap under about 150/√(known pairs) is noise."
    note += " Chance is 0. SL is SimLex-999 and WS is WordSim-353."
    note += " A model of split words uses the cosine of its mixtures' means, and others AvgCos."
    if published:
        note += f" {_ABOUT_PAPER}"
        if unknown != "unk":
            note += " Dropping pairs also flatters a score beside them, above all on RW."
    return Table("Word similarity: Spearman × 100", headings, rows, note)


def _scws(
    models: Models, pairs: Pairs, published: Sequence[str], note: str, recorded: Recorded
) -> Table:
    def row(name: str, model: Model) -> list[object]:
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

    blanks = [None] * len(catalog.PUBLISHED_METRICS)
    rows = [row(name, model) for name, model in models.items()]
    rows += [[method, "", *blanks, own["SCWS"], None] for method, own in recorded.items()]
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
    note += f" {_ABOUT_RECORDED}" * bool(recorded) + f" {_ABOUT_PAPER}" * bool(published)
    return Table("SCWS: Spearman × 100", columns, rows, note)


def _wic(models: Models, train: Pairs, dev: Pairs) -> Table:
    rows = [
        [name, _coverage([model], dev), pair_scores.same_sense_accuracy(model, train, dev), 50.0]
        for name, model in models.items()
    ]
    note = "The threshold comes from the train split."
    return Table("WiC: accuracy on dev", ["model", "known pairs", "accuracy", "chance"], rows, note)


def _entailment(models: Models, sets: Mapping[str, Pairs]) -> list[Table]:
    detections, directions = [], []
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
    which = ["set", "model", "known pairs"]
    return [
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
