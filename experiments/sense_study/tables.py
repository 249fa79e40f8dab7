"""The paper's tables, for any number of models, beside its published figures."""

from collections.abc import Mapping, Sequence

import numpy as np

from embedcore.errors import require_choice
from embedcore.io.pairs import Pairs
from experiments.runs.tables import Table
from experiments.sense_study import catalog
from experiments.sense_study.catalog import Benchmarks
from mixtures import Model
from mixtures.evaluation import pairs as pair_scores

UNKNOWN_WORDS = {
    "drop": "Pairs with an unknown word are dropped.",
    "unk": "All unknown words share one row.",
    "guess": "Unknown words are guessed from their form where it allows, or else dropped.",
}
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
) -> list[Table]:
    """`published` names the methods whose figures in the paper to show."""
    require_choice("evaluation.unknown", unknown, UNKNOWN_WORDS)
    if unknown == "unk":
        models = {name: pair_scores.with_unknown_row(model) for name, model in models.items()}
    elif unknown == "guess":
        sets = [*benchmarks.similarity.values(), *benchmarks.entailment.values()]
        sets += [benchmarks.scws] if benchmarks.scws else []
        models = {name: pair_scores.with_guesses(model, sets) for name, model in models.items()}
    note = UNKNOWN_WORDS[unknown]
    tables = [_similarity(models, benchmarks.similarity, published, note)]
    if benchmarks.scws:
        tables.append(_scws(models, benchmarks.scws, published, note))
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
    models: Models, sets: Mapping[str, Pairs], published: Sequence[str], note: str
) -> Table:
    figures = [
        dict(zip(catalog.PUBLISHED_SETS, catalog.PUBLISHED_AVG_COS[method], strict=True))
        for method in published
    ]
    scores = {
        name: [pair_scores.similarity(model, pairs) for model in models.values()]
        + [column.get(name, np.nan) for column in figures]
        for name, pairs in sets.items()
    }
    rows = [[name, _coverage([*models.values()], sets[name]), *scores[name]] for name in sets]
    held_out = [name for name in catalog.PUBLISHED_SETS if name not in catalog.TUNING_SETS]
    if set(held_out) <= set(sets):
        rows.append(["mean", "", *np.mean([scores[name] for name in held_out], axis=0)])
        if any(model.inventory for model in models.values()):
            plain = [
                np.mean([pair_scores.similarity(model, sets[name], "AvgCos") for name in held_out])
                for model in models.values()
            ]
            rows.append(["mean, by AvgCos", "", *plain, *rows[-1][2 + len(models) :]])
        note += f" The mean leaves out the tuning sets, {' and '.join(catalog.TUNING_SETS)}."
    columns = ["set", "known pairs", *models, *(f"paper's {method}" for method in published)]
    note += " SL is SimLex-999 and WS is WordSim-353. The paper trained on text8."
    note += " A model of split words uses the cosine of its mixtures' means, and others AvgCos."
    return Table("Word similarity: Spearman × 100", columns, rows, note)


def _scws(models: Models, pairs: Pairs, published: Sequence[str], note: str) -> Table:
    def row(name: str, model: Model) -> list[object]:
        scores = [
            pair_scores.similarity(model, pairs, metric)
            if _has_variances(model) or "KL" not in metric
            else None
            for metric in catalog.PUBLISHED_METRICS
        ]
        return [
            name,
            _coverage([model], pairs),
            *scores,
            pair_scores.similarity_in_context(model, pairs),
        ]

    rows = [row(name, model) for name, model in models.items()]
    rows += [[f"paper's {m}", "", *catalog.PUBLISHED_SCWS[m], None] for m in published]
    columns = ["model", "known pairs", *catalog.PUBLISHED_METRICS, "in context"]
    note += (
        " Only the last column reads the contexts: it weights AvgCos by each sense's probability."
    )
    return Table("SCWS: Spearman × 100", columns, rows, note)


def _wic(models: Models, train: Pairs, dev: Pairs) -> Table:
    rows = [
        [name, _coverage([model], dev), pair_scores.same_sense_accuracy(model, train, dev)]
        for name, model in models.items()
    ]
    note = "The threshold comes from the train split. Chance is 50."
    return Table("WiC: accuracy on dev", ["model", "known pairs", "accuracy"], rows, note)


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
            detections.append([set_name, name, _coverage([model], pairs), *detection])
            true_pairs = _coverage([model], pairs.where(pairs.gold))
            directions.append([set_name, name, true_pairs, *direction])
    which = ["set", "model", "known pairs"]
    return [
        Table(
            "Entailment: telling true pairs from false",
            [*which, "precision", "accuracy", "F1", "AP cos", "AP cos×freq", "AP entails"],
            detections,
            "Precision, accuracy and F1 are by MaxCos, each at its best threshold; word2gm's "
            '"best AP" is this accuracy. AP is average precision. freq is the rule that the '
            "commoner word is the broader.",
        ),
        Table(
            "Entailment: % of true pairs put the right way round",
            [*which, "freq", "entails", "entails where freq fails", "KL_approx"],
            directions,
            "entails compares the KL both ways between the two closest senses; KL_approx, "
            "between the whole mixtures.",
        ),
    ]
