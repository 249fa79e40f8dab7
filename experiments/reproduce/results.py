"""The tables of our default methods, in docs/results-facets.md and docs/results-senses.md."""

import collections
import dataclasses
from collections.abc import Sequence

import facets
from experiments.reproduce.cells import Lab, in_order
from experiments.runs.tables import Table
from experiments.scoring import sense_scores
from experiments.scoring.facet_scores import ALWAYS_YES, INDUCTION, MAP, MEAN_F1, SWITCH
from experiments.scoring.pivots import pivot
from experiments.scoring.records import RANDOM, Record, average, select

# Each set's two attributes. The seed words were chosen by a language model.
_SEEDS = {
    "clothes": "colour: red blue green black white pink, "
    "kind: shirt jeans dress shoes jacket watch",
    "heritage": "region: france china brazil kenya egypt india, "
    "category: church palace temple forest species volcano",
    "wines": "variety: chardonnay merlot riesling cherry citrus tannins, "
    "country: france italy california spain portugal argentina",
}
_TAUGHT = {"clothes": "colour,kind", "heritage": "region,category", "wines": "variety,country"}
_NO_CLASSIFIERS = "evaluation.classifiers="
_LEFT_OUT = {
    "The rivals": ("train.rival_ridge=1e9",),
    "The entities' weights": ("train.reweight_entities=False",),
    "Denoising": ("model.denoise=False",),
    "The topic facet": ("train.complete=0",),
    "The EM rounds": ("train.rounds=0",),
    "The context's estimate": ("train.context_weight=0",),
    "Flattening": ("train.named_flattening=0", "train.discovered_flattening=0"),
}


def switching(lab: Lab) -> list[Table]:
    """Each way to get facets, beside LSA with the same help."""
    records = []
    for data, seeds in _SEEDS.items():
        taught = f"model.taught={_TAUGHT[data]}", "model.taught_rows=200"
        seeded = lab.run("Seeded", "wiki.py", data, f"model.seeds={seeds}", _NO_CLASSIFIERS)
        taught_records = lab.run("Taught", "wiki.py", data, *taught, _NO_CLASSIFIERS)
        records += in_order(seeded, ["Seeded", "LSA with the seeds"])
        records += in_order(taught_records, ["Taught", "LSA with the labels"])
        records += _discovered(lab, data)
    indonesian = select(_discovered(lab, "indonesian"), metric=SWITCH)
    by_set = select(records, metric=SWITCH) + _mean_over_sets(records, SWITCH, "Mean")
    by_set += _mean_over_sets(records, MAP, "Mean MAP") + indonesian

    names = []
    for data in [*_SEEDS, "indonesian"]:
        model = facets.load(lab.workdir("Discovered", data, lab.seeds[0]) / "model.npz")
        names.append([data, list(model.facet_names)])
    return [
        pivot(by_set, "Switch accuracy", lambda record: record.data),
        Table("The discovered facets, with the first seed", ["Set", "Facets"], names),
    ]


def _discovered(lab: Lab, data: str) -> list[Record]:
    # GloVe has few Indonesian words.
    settings = ["gate.vectors=corpus", "data.language=indonesian"] if data == "indonesian" else []
    records = lab.run("Discovered", "wiki.py", data, _NO_CLASSIFIERS, *settings)
    return in_order(records, ["Discovered", "Successive k-means", RANDOM])


def _mean_over_sets(records: Sequence[Record], metric: str, column: str) -> list[Record]:
    groups = collections.defaultdict(list)
    for record in select(records, metric=metric):
        groups[record.method, record.seed].append(record)
    return [
        dataclasses.replace(group[0], data=column, score=average([each.score for each in group]))
        for group in groups.values()
    ]


def classifying(lab: Lab) -> list[Table]:
    """The full space of discovered facets, against LSA."""
    records = []
    for data in ("buildings", "wikispeedia", "heritage"):
        records += lab.run("Default", "wiki.py", data)
    records = in_order(records, ["Default", "LSA", ALWAYS_YES, RANDOM])
    tables = []
    for metric, title in [(MEAN_F1, "Mean F1 of the five classifiers"), (INDUCTION, "Induction")]:
        by_attribute = [
            dataclasses.replace(each, data=f"{each.data}, {each.task.removeprefix('Scores: ')}")
            for each in select(records, metric=metric)
        ]
        by_attribute += _mean_over_sets(records, metric, "Mean")
        tables.append(pivot(by_attribute, title, lambda record: record.data, with_verdicts=True))
    return tables


def ablation(lab: Lab) -> list[Table]:
    """The default facets with each part left out in turn, with one seed."""
    columns = []
    for part, settings in {"Nothing": (), **_LEFT_OUT}.items():
        for kind in ("Seeded", "Discovered"):
            records = []
            for data, seeds in _SEEDS.items():
                method = f"{kind}, without {part.lower()}"
                seeding = [f"model.seeds={seeds}"] if kind == "Seeded" else []
                scoring = _NO_CLASSIFIERS, "evaluation.baselines="
                scored = lab.run(
                    method, "wiki.py", data, *settings, *seeding, *scoring, seeds=lab.seeds[:1]
                )
                records += [
                    dataclasses.replace(each, method=part) for each in select(scored, method=method)
                ]
            columns += _mean_over_sets(records, SWITCH, f"{kind}: switch")
            columns += _mean_over_sets(records, MAP, f"{kind}: MAP")
    table = pivot(columns, "Means over clothes, heritage and wines", lambda each: each.data)
    return [dataclasses.replace(table, columns=["Left out", *table.columns[1:]])]


def senses(lab: Lab) -> list[Table]:
    """The default senses. Skip-gram has the first seed only."""
    first, *others = lab.seeds
    records = lab.run(
        "Ours", "text8.py", "wikispeedia", "evaluation.baselines=skip-gram", seeds=[first]
    )
    if others:
        records += lab.run("Ours", "text8.py", "wikispeedia", seeds=others)
    methods = ["Ours", "skip-gram", "skip-gram+", sense_scores.WIDE_WINDOW, RANDOM]
    records = in_order(records, methods)
    records = [record for record in records if not record.metric.startswith("% of your")]
    tasks = {
        sense_scores.AGREEMENT: sense_scores.AGREEMENT,
        sense_scores.SPLITTING: "Words that are given several senses",
        sense_scores.SIMILARITY: "Word similarity: Spearman × 100",
        sense_scores.SCWS: "SCWS: Spearman × 100",
        sense_scores.WIC: "WiC: % right on the dev split",
        sense_scores.DIRECTION: sense_scores.DIRECTION,
        sense_scores.DETECTION: sense_scores.DETECTION,
    }
    return [
        pivot(select(records, task=task), title, with_verdicts=task != sense_scores.SPLITTING)
        for task, title in tasks.items()
        if select(records, task=task)
    ]
