"""The manual's tables. `make papers` and `make results` run these, and print them as Markdown."""

import argparse
import collections
import contextlib
import dataclasses
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import facets
from configs.common import loading
from embedcore.arrays import unit_rows
from embedcore.errors import require
from experiments import gmkl, moe
from experiments.data.entities import load_entities
from experiments.data.facet_inputs import build_data
from experiments.data.vectors import default_gate_vectors
from experiments.runs import cli, devices
from experiments.runs.console import Table, short_errors
from experiments.scoring import pivots, sense_scores, verdicts
from experiments.scoring.facet_scores import ALWAYS_YES, INDUCTION, MAP, MEAN_F1, SWITCH, Scorer
from experiments.scoring.pivots import pivot
from experiments.scoring.records import RANDOM, THIS_MODEL, Record, average, once_each, select
from experiments.scoring.runs import Run
from facets.counts import document_frequency
from facets.evaluation import CLASSIFIERS, Embedding

# MERGED from experiments/reproduce/cells.py
# Running a method over seeds, as a sweep does, and collecting its records.


SEEDS = (0, 1, 2)


@dataclasses.dataclass(frozen=True)
class Lab:
    """Where the runs are kept. Each is an ordinary workdir, so a table that was stopped resumes."""

    folder: Path
    gate_vectors: str = ""  # By default, GloVe.
    seeds: Sequence[int] = SEEDS

    def workdir(self, method: str, data: str, seed: int) -> Path:
        return self.folder / data / re.sub(r"\W+", "-", method).strip("-") / f"seed={seed}"

    def run(
        self, method: str, config_file: str, data: str, *settings: str, seeds: Sequence[int] = ()
    ) -> list[Record]:
        """The records of a config with `settings`, named `method`, and those of its baselines."""
        path, records = str(loading.path_of(config_file)), []
        is_of_facets = "gate" in loading.preset(config_file)
        if is_of_facets and "gate.vectors=corpus" not in settings:
            require(
                self.gate_vectors or default_gate_vectors(),
                "These tables need GloVe, and there is no network. Give a file as VECTORS=FILE.",
            )
            settings = (f"gate.vectors={self.gate_vectors}", *settings)
        for seed in seeds or self.seeds:
            flags = [
                f"--config.{each}" for each in [f"data.name={data}", f"seed={seed}", *settings]
            ]
            config, _ = cli.parse(["reproduce", *flags], path)
            workdir = self.workdir(method, data, seed)
            print(f"\n{method}, on {data}, with seed {seed}", flush=True)
            (moe if is_of_facets else gmkl).run_cell(config, workdir)
            for record in Run.open(str(workdir)).records:
                name = method if record.method == THIS_MODEL else record.method
                records.append(dataclasses.replace(record, method=name, note=""))
        return records


def in_order(records: Iterable[Record], names: Sequence[str]) -> list[Record]:
    """Those of the methods `names`, in order. A baseline that several runs scored comes once."""
    once = once_each(records)
    return [record for name in names for record in select(once, method=name)]


# MERGED from experiments/reproduce/papers.py
# Both papers' tables from their presets, beside the published figures and their claims.


_RIVALS = ("GloVe Adagrad", "GloVe", "MDS", "IncAggGloVe", "IncHDBGloVe", "IncAggMDS", "IncHDBMDS")
# Each differs from the one before it in the cells that it fits.
_MIXTURES = {
    "Non-zero cells": ("wiki_paper.py", "train.zero_weight=0"),
    "Sampled zero cells": ("wiki_paper.py",),
    "Every cell": ("wiki_notebook.py",),
}
_WORD_METHODS = {
    **{name: (file,) for name, file in loading.OF_SENSES.items()},
    # As many means and variances as GM_KL's two components of 50 dimensions.
    "w2g, 100-d": ("text8_w2g.py", "model.dim=100"),
}


def buildings(lab: Lab) -> list[Table]:
    """The facets paper's table. A row for one expert differs from its mixture's in nothing else."""
    records, names = [], []
    for cells, (config, *settings) in _MIXTURES.items():
        for experts in (4, 1):
            names.append(f"{cells}, K={experts}")
            # The rivals take their words from the run, so they go with the one that keeps the most.
            rivals = _RIVALS if (config, experts) == ("wiki_notebook.py", 1) else ()
            scoring = f"evaluation.baselines={','.join(rivals)}", f"model.experts={experts}"
            records += lab.run(names[-1], config, "buildings", *settings, *scoring)
    records = in_order(records, [*names, *_RIVALS, ALWAYS_YES])
    records = [record for record in records if record.metric in (*CLASSIFIERS, MEAN_F1)]
    records = _over_attributes(records + pivots.beside(records))
    claims = [(f"{cells}, K=4", f"{cells}, K=1") for cells in _MIXTURES]
    claims += [(f"{cells}, K=1", "Non-zero cells, K=1") for cells in list(_MIXTURES)[1:]]
    claims += [("Non-zero cells, K=4", "GloVe Adagrad"), ("Every cell, K=4", "GloVe Adagrad")]
    claims += [("Every cell, K=4", rival) for rival in _RIVALS[1:]]
    return [
        pivot(records, "F1 on Buildings, as the mean for country and administrative location"),
        _claims("Mean F1 on Buildings", select(records, metric=MEAN_F1), claims),
    ]


def _over_attributes(records: Sequence[Record]) -> list[Record]:
    groups = collections.defaultdict(list)
    for record in records:
        groups[record.method, record.metric, record.seed].append(record)
    return [
        dataclasses.replace(group[0], score=average([each.score for each in group]), note="")
        for group in groups.values()
    ]


def trees(lab: Lab) -> list[Table]:
    """The pilot's decision trees, on the paper's choice of words and on others."""
    lab.run("Pilot", "wiki_pilot.py", "wikispeedia", seeds=lab.seeds[:1])
    model = facets.load(lab.workdir("Pilot", "wikispeedia", lab.seeds[0]) / "model.npz")
    config = loading.preset("wiki_pilot.py")
    config.data.name, config.gate.vectors = "wikispeedia", lab.gate_vectors
    entities, source = load_entities(config.data, config.data.default)
    counts = build_data(entities, source, config).counts
    frequency = document_frequency(counts)
    scorer, embedding = (
        Scorer(entities, source.name, config.evaluation),
        Embedding.from_model(model),
    )

    count = embedding.directions.shape[1]
    orders = {
        "The lowest summed error, as in the paper": model.errors,
        "The lowest error per cell": model.errors / frequency,
        "The commonest": np.broadcast_to(-frequency, model.errors.shape),
    }
    word_vectors = np.stack(np.split(model.word_vectors, len(model.errors), axis=1))
    rows: list[list[Any]] = []
    for name, order in orders.items():
        words = np.argsort(order, axis=1, kind="stable")[:, :count]
        directions = np.take_along_axis(word_vectors, words[..., None], axis=1)
        records = scorer.of_embeddings(name, 0, [Embedding(embedding.vectors, directions)])
        rows.append([name, int(np.median(frequency[words])), *_f1(records)])
    for name, vectors in [
        ("Fitted by regression, as for a baseline", model.vectors),
        ("The same, for entity vectors of length 1", unit_rows(model.vectors)),
    ]:
        refitted = Embedding.from_vectors(vectors, counts, len(model.errors))
        rows.append([name, None, *_f1(scorer.of_embeddings(name, 0, [refitted]))])
    rows.append([ALWAYS_YES, None, *_f1(select(scorer.of_chance(0), method=ALWAYS_YES))])
    columns = [
        f"Each facet's {count} words",
        "Articles that have one (median)",
        "DT1",
        "DT3",
        "SVM",
    ]
    note = (
        f"One seed. The median word of the vocabulary is in {int(np.median(frequency))} articles."
    )
    return [Table("F1 on Wikispeedia's subjects, by the trees' words", columns, rows, note)]


def _f1(records: Sequence[Record]) -> list[float]:
    return [select(records, metric=name)[0].score.value for name in ("DT1", "DT3", "SVM")]


def words(lab: Lab) -> list[Table]:
    """The senses paper's tables, on Wikispeedia in place of text8."""
    records = []
    for name, (config, *settings) in _WORD_METHODS.items():
        records += lab.run(name, config, "wikispeedia", *settings)
    records = in_order(records, [*_WORD_METHODS, RANDOM])
    records += pivots.beside(records, list(loading.OF_SENSES))
    records = [dataclasses.replace(record, note="") for record in records]
    similarity = select(records, task=sense_scores.SIMILARITY)
    scws = [each for each in select(records, task="SCWS") if each.metric in pivots.SCWS_METRICS]
    entailment = [
        record
        for record in records
        if record.metric in ("Baroni, accuracy", "Baroni, F1", "Turney, F1", "Kotlerman, F1")
    ]
    claims = [("GM_KL", "w2gm"), ("GM_KL", "w2g"), ("GM_KL", "w2g, 100-d")]
    claimed = {
        "Mean similarity": select(similarity, metric="Mean"),
        "SCWS by AvgCos": select(scws, metric="AvgCos"),
        "SCWS by KL_approx": select(scws, metric="KL_approx"),
        "Baroni, average precision by MaxCos": select(records, metric="Baroni, MaxCos"),
    }
    verdict_rows = [
        [score, *row] for score, own in claimed.items() for row in _claims(score, own, claims).rows
    ]
    return [
        pivot(similarity, "Word similarity by AvgCos: Spearman × 100"),
        pivot(scws, "SCWS, without its contexts: Spearman × 100"),
        pivot(entailment, "Entailment by MaxCos, at its best threshold"),
        Table("GM_KL against each rival", ["Score", *_CLAIM_COLUMNS], verdict_rows),
    ]


_CLAIM_COLUMNS = ("Method", "Against", "Lead", "95% interval, ±", "Verdict")


def _claims(title: str, records: Sequence[Record], pairs: Sequence[tuple[str, str]]) -> Table:
    rows = []
    for pair in pairs:
        ours, theirs = ([each.score for each in select(records, method=name)] for name in pair)
        if ours and theirs:
            gap = verdicts.gap(ours, theirs)
            rows.append([*pair, gap.lead, gap.noise, gap.verdict])
    return Table(title, _CLAIM_COLUMNS, rows)


# MERGED from experiments/reproduce/results.py
# The tables of our default methods, in docs/results-facets.md and docs/results-senses.md.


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


# MERGED from experiments/reproduce/__main__.py
# Trains what one of the manual's tables needs, and prints it. Each is a target of make.


TABLES = {
    "papers-buildings": buildings,
    "papers-trees": trees,
    "papers-words": words,
    "results-switching": switching,
    "results-classifying": classifying,
    "results-ablation": ablation,
    "results-senses": senses,
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--workdir", type=Path, default=Path("runs/tables"))
    parser.add_argument("--gate_vectors", default="", help="a file, in place of GloVe's download")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments = parser.parse_args(argv)
    with short_errors():
        devices.start_jax("", 0, -1)
        with contextlib.redirect_stdout(sys.stderr):  # The runs' own output is not the result.
            tables = TABLES[arguments.table](
                Lab(arguments.workdir, arguments.gate_vectors, arguments.seeds)
            )
        markdown = "\n\n".join(table.to_markdown() for table in tables)
        (arguments.workdir / f"{arguments.table}.md").write_text(f"{markdown}\n", encoding="utf-8")
        print(markdown)


if __name__ == "__main__":
    main()
