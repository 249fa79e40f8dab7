"""Trains the runs that one of the manual's tables needs, and prints that table as Markdown.

Each table is a target of make. `make papers` makes both papers' tables, beside the published
figures, and `make results` makes the tables of our default methods.
"""

import argparse
import contextlib
import dataclasses
import itertools
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import facets
import mixtures
from configs.common import loading
from configs.common.facet_settings import seeds_setting
from embedcore.arrays import unit_rows
from embedcore.errors import require
from experiments import gmkl, moe
from experiments.data.benchmarks import load_benchmarks
from experiments.data.corpora import load_corpus
from experiments.data.downloads import data_folder
from experiments.data.entities import load_entities
from experiments.data.facet_inputs import build_data
from experiments.data.vectors import default_gate_vectors
from experiments.runs import cli, devices
from experiments.runs.console import short_errors
from experiments.runs.tables import Table
from experiments.scoring import facet_scores, sense_checks, sense_scores, verdicts
from experiments.scoring.compare_runs import Run
from experiments.scoring.facet_scores import ALWAYS_YES, INDUCTION, MAP, MEAN_F1, SWITCH
from experiments.scoring.pivots import SCWS_METRICS, pivot, published_records
from experiments.scoring.records import (
    RANDOM,
    THIS_MODEL,
    Record,
    average_over_tasks,
    scores_of,
    select,
    without_repeats,
)
from facets.counts import document_frequency
from facets.evaluation import CLASSIFIERS, Embedding
from mixtures import evaluation

_SEEDS = (0, 1, 2)


@dataclasses.dataclass(frozen=True)
class Runner:
    """Trains a table's runs. Each is an ordinary workdir, so a table that was stopped resumes."""

    folder: Path
    gate_vectors: str = ""  # A file of word vectors. By default, GloVe is downloaded.
    seeds: Sequence[int] = _SEEDS

    def run(
        self, method: str, preset: str, data: str, *settings: str, seeds: Sequence[int] = ()
    ) -> list[Record]:
        """Runs a preset with `settings`, each as KEY=VALUE, on a data set, with each seed.

        Returns the model's records under the name `method`, and its baselines' records.
        """
        is_for_facets = "gate" in loading.load_preset(preset)
        if is_for_facets and "gate.vectors=corpus" not in settings:
            require(
                self.gate_vectors or default_gate_vectors(),
                "These tables need GloVe, and there is no network. Give a file as VECTORS=FILE.",
            )
            settings = (f"gate.vectors={self.gate_vectors}", *settings)
        trainer = moe if is_for_facets else gmkl
        records = []
        for seed in seeds or self.seeds:
            all_settings = [f"data.name={data}", f"seed={seed}", *settings]
            flags = [f"--config.{setting}" for setting in all_settings]
            config, _ = cli.parse(["reproduce", *flags], str(loading.preset_path(preset)))
            workdir = self._workdir(method, data, seed)
            print(f"\n{method}, on {data}, with seed {seed}", flush=True)
            trainer.run_in_sweep(config, workdir)
            for record in Run.open(str(workdir)).records:
                name = method if record.method == THIS_MODEL else record.method
                records.append(dataclasses.replace(record, method=name, note=""))
        return records

    def load_facets(self, method: str, data: str) -> facets.Model:
        """Loads the model that `run` trained with the first seed."""
        return facets.load(self._workdir(method, data, self.seeds[0]) / "model.npz")

    def load_senses(self, method: str, data: str) -> list[mixtures.Model]:
        """Loads the model that `run` trained with each seed."""
        workdirs = [self._workdir(method, data, seed) for seed in self.seeds]
        return [mixtures.load(workdir / "model.npz") for workdir in workdirs]

    def _workdir(self, method: str, data: str, seed: int) -> Path:
        method_folder = re.sub(r"\W+", "-", method).strip("-")
        return self.folder / data / method_folder / f"seed={seed}"


def _select_methods(records: Iterable[Record], methods: Sequence[str]) -> list[Record]:
    """Returns the records of `methods`, in that order, and without repeats."""
    records = without_repeats(records)
    selected = []
    for method in methods:
        selected += select(records, method=method)
    return selected


# The papers' tables

# Each variant of the paper's method fits more of the count matrix's cells than the one before.
_FACET_VARIANTS = {
    "Non-zero cells": ("wiki_paper.py", ["train.zero_weight=0"]),
    "Sampled zero cells": ("wiki_paper.py", []),
    "Every cell": ("wiki_notebook.py", []),
}
_FACET_BASELINES = (
    "GloVe Adagrad",
    "GloVe",
    "MDS",
    "IncAggGloVe",
    "IncHDBGloVe",
    "IncAggMDS",
    "IncHDBMDS",
)
_GAP_COLUMNS = ("Method", "Against", "Lead", "95% interval, ±", "Verdict")


def _buildings_tables(runner: Runner) -> list[Table]:
    """Makes the facets paper's table, with four experts and with one, and tests its claims."""
    methods = []
    records = []
    for variant, (preset, settings) in _FACET_VARIANTS.items():
        for experts in (4, 1):
            method = f"{variant}, K={experts}"
            # Baselines take their vocabulary from the run, so they join the run with the largest.
            baselines = ",".join(_FACET_BASELINES) if method == "Every cell, K=1" else ""
            more_settings = [f"evaluation.baselines={baselines}", f"model.experts={experts}"]
            records += runner.run(method, preset, "buildings", *settings, *more_settings)
            methods.append(method)
    records = _select_methods(records, [*methods, *_FACET_BASELINES, ALWAYS_YES])
    records = [record for record in records if record.metric in (*CLASSIFIERS, MEAN_F1)]
    records = average_over_tasks(records + published_records(records), note="")

    claims = [(f"{variant}, K=4", f"{variant}, K=1") for variant in _FACET_VARIANTS]
    claims += [
        ("Sampled zero cells, K=1", "Non-zero cells, K=1"),
        ("Every cell, K=1", "Non-zero cells, K=1"),
        ("Non-zero cells, K=4", "GloVe Adagrad"),
    ]
    claims += [("Every cell, K=4", baseline) for baseline in _FACET_BASELINES]
    gap_rows = _gap_rows(select(records, metric=MEAN_F1), claims)
    return [
        pivot(records, "F1 on Buildings, as the mean for country and administrative location"),
        Table("Mean F1 on Buildings", _GAP_COLUMNS, gap_rows),
    ]


def _tree_tables(runner: Runner) -> list[Table]:
    """Scores the pilot's decision trees, along the paper's choice of words and along others."""
    runner.run("Pilot", "wiki_pilot.py", "wikispeedia", seeds=runner.seeds[:1])
    model = runner.load_facets("Pilot", "wikispeedia")
    config = loading.load_preset("wiki_pilot.py")
    config.data.name = "wikispeedia"
    config.gate.vectors = runner.gate_vectors
    entities, source = load_entities(config.data, config.data.default)
    counts = build_data(entities, source, config).counts
    frequency = document_frequency(counts)
    scorer = facet_scores.FacetScorer(entities, source.name, config.evaluation)
    classifiers = ("DT1", "DT3", "SVM")

    def f1_scores(records: Sequence[Record]) -> list[float]:
        return [select(records, metric=name)[0].score.value for name in classifiers]

    embedding = Embedding.from_model(model)
    facet_count, word_count, _ = embedding.directions.shape
    word_vectors = np.stack(np.split(model.word_vectors, facet_count, axis=1))  # [K, V, d]
    sort_keys = {  # [K, V] each. Every facet takes the words with the lowest keys.
        "The lowest summed error, as in the paper": model.errors,
        "The lowest error per cell": model.errors / frequency,
        "The commonest": np.broadcast_to(-frequency, model.errors.shape),
    }
    rows: list[list[Any]] = []
    for name, keys in sort_keys.items():
        words = np.argsort(keys, axis=1, kind="stable")[:, :word_count]
        directions = np.take_along_axis(word_vectors, words[..., None], axis=1)
        records = scorer.score_embeddings(name, 0, [Embedding(embedding.vectors, directions)])
        rows.append([name, int(np.median(frequency[words])), *f1_scores(records)])

    regression_inputs = {
        "Fitted by regression, as for a baseline": model.vectors,
        "The same, for entity vectors of length 1": unit_rows(model.vectors),
    }
    for name, vectors in regression_inputs.items():
        records = scorer.score_embeddings(
            name, 0, [Embedding.from_vectors(vectors, counts, facet_count)]
        )
        rows.append([name, None, *f1_scores(records)])
    rows.append([ALWAYS_YES, None, *f1_scores(select(scorer.score_chance(0), method=ALWAYS_YES))])

    columns = [f"Each facet's {word_count} words", "Articles that have one (median)", *classifiers]
    median_frequency = int(np.median(frequency))
    note = f"One seed. The median word of the vocabulary is in {median_frequency} articles."
    return [Table("F1 on Wikispeedia's subjects, by the trees' words", columns, rows, note)]


def _word_tables(runner: Runner) -> list[Table]:
    """Makes the senses paper's tables, on Wikispeedia in place of text8, and tests its claims."""
    records = []
    for method, preset in loading.SENSE_METHODS.items():
        records += runner.run(method, preset, "wikispeedia")
    # This has as many means and variances as GM_KL's two components of 50 dimensions.
    records += runner.run("w2g, 100-d", "text8_w2g.py", "wikispeedia", "model.dim=100")
    records = _select_methods(records, [*loading.SENSE_METHODS, "w2g, 100-d", RANDOM])
    records += published_records(records, list(loading.SENSE_METHODS))
    records = [dataclasses.replace(record, note="") for record in records]

    similarity = select(records, task=sense_scores.SIMILARITY)
    scws = select(records, task=sense_scores.SCWS)
    scws = [record for record in scws if record.metric in SCWS_METRICS]
    entailment_metrics = ("Baroni, accuracy", "Baroni, F1", "Turney, F1", "Kotlerman, F1")
    entailment = [record for record in records if record.metric in entailment_metrics]

    claims = [("GM_KL", "w2gm"), ("GM_KL", "w2g"), ("GM_KL", "w2g, 100-d")]
    tested_scores = {
        "Mean similarity": select(similarity, metric="Mean"),
        "SCWS by AvgCos": select(scws, metric="AvgCos"),
        "SCWS by KL_approx": select(scws, metric="KL_approx"),
        "Baroni, average precision by MaxCos": select(records, metric="Baroni, MaxCos"),
    }
    gap_rows = []
    for score_name, score_records in tested_scores.items():
        gap_rows += [[score_name, *row] for row in _gap_rows(score_records, claims)]
    return [
        pivot(similarity, "Word similarity by AvgCos: Spearman × 100"),
        pivot(scws, "SCWS, without its contexts: Spearman × 100"),
        pivot(entailment, "Entailment by MaxCos, at its best threshold"),
        Table("GM_KL against each rival", ["Score", *_GAP_COLUMNS], gap_rows),
    ]


def _gap_rows(records: Sequence[Record], claims: Sequence[tuple[str, str]]) -> list[list[Any]]:
    """Returns a row of `_GAP_COLUMNS` for each claim, which is that one method beats another."""
    rows = []
    for method, baseline in claims:
        ours = scores_of(select(records, method=method))
        theirs = scores_of(select(records, method=baseline))
        if ours and theirs:
            gap = verdicts.gap(ours, theirs)
            rows.append([method, baseline, gap.lead, gap.noise, gap.verdict])
    return rows


# The tables of our default methods

# For each data set's two attributes. These words were chosen by a language model.
_SEED_WORDS = {
    "clothes": {
        "colour": "red blue green black white pink",
        "kind": "shirt jeans dress shoes jacket watch",
    },
    "heritage": {
        "region": "france china brazil kenya egypt india",
        "category": "church palace temple forest species volcano",
    },
    "wines": {
        "variety": "chardonnay merlot riesling cherry citrus tannins",
        "country": "france italy california spain portugal argentina",
    },
    "reviews": {
        "product": "book movie camera knife novel speaker",
        "sentiment": "excellent terrible wonderful disappointing love waste",
    },
    "reuters21578": {
        "places": "japan canada brazil france germany london tokyo british china australia",
        "topics": "wheat oil gold sugar earnings merger dividend tariffs shipping currency",
    },
    "films": {
        "genres": "comedy drama horror western musical thriller",
        "decade": "1925 1948 1965 1987 2004 2016",
    },
    "webkb": {
        "role": "course homework professor student project research",
        "university": "cornell texas washington wisconsin ithaca seattle",
    },
}
# These sets are downloaded. The user supplies each of the others, as NAME.jsonl.gz.
_NAMED_SETS = ("clothes", "heritage", "wines")
_NO_CLASSIFIERS = "evaluation.classifiers="
# The settings that leave out each part of the default method.
_ABLATIONS: dict[str, list[str]] = {
    "Nothing": [],
    "The rivals": ["train.rival_ridge=1e9"],
    "The entities' weights": ["train.reweight_entities=False"],
    "Denoising": ["model.denoise=False"],
    "The EM rounds": ["train.rounds=0"],
    "The gate's training": ["gate.learning_rate=1e-9"],
    "The context's estimate": ["train.context_weight=0"],
    "Flattening": ["train.named_flattening=0", "train.discovered_flattening=0"],
}


def _switching_tables(runner: Runner) -> list[Table]:
    """Compares seeded, taught and discovered facets with LSA that has the same supervision."""
    records = []
    data_sets = []
    for data in _SEED_WORDS:
        settings = _settings_for(data)
        if settings is None:
            continue
        data_sets.append(data)
        seeded = runner.run("Seeded", "wiki.py", data, *settings, _seeds_of(data))
        teaching = [f"model.taught={','.join(_SEED_WORDS[data])}", "model.taught_rows=200"]
        taught = runner.run("Taught", "wiki.py", data, *settings, *teaching)
        records += _with_data(data, _select_methods(seeded, ["Seeded", "LSA with the seeds"]))
        records += _with_data(data, _select_methods(taught, ["Taught", "LSA with the labels"]))
        records += _run_discovery(runner, data, *settings)
    table_records = [
        *select(records, metric=SWITCH),
        *average_over_tasks(select(records, metric=SWITCH), data="Mean"),
        *average_over_tasks(select(records, metric=MAP), data="Mean MAP"),
    ]

    # These sets have no seed words, and are not in the means. GloVe has few Indonesian words.
    further_sets = {"indonesian": ["gate.vectors=corpus", "data.language=indonesian"]}
    if labels := _supplied_file("wikispeedia-labels.tsv"):
        columns = "data.label_columns=subject,region,era"
        further_sets["wikispeedia"] = [f"data.labels={labels}", columns]
    for data, settings in further_sets.items():
        data_sets.append(data)
        discovered = _run_discovery(runner, data, _NO_CLASSIFIERS, *settings)
        table_records += average_over_tasks(select(discovered, metric=SWITCH))

    names = [[data, list(runner.load_facets("Discovered", data).facet_names)] for data in data_sets]
    return [
        pivot(table_records, "Switch accuracy", column_of=lambda record: record.data),
        Table("The discovered facets, with the first seed", ["Set", "Facets"], names),
    ]


def _settings_for(data: str) -> list[str] | None:
    """Returns the settings that score a set's two attributes, or None if its file is missing."""
    if data in _NAMED_SETS:
        return [_NO_CLASSIFIERS]
    path = _supplied_file(f"{data}.jsonl.gz")
    if path is None:
        return None
    columns = ",".join(_SEED_WORDS[data])
    return [f"data.path={path}", f"data.label_columns={columns}", _NO_CLASSIFIERS]


def _supplied_file(name: str) -> Path | None:
    """Finds a file that has no download in the data folder, or says that it is missing."""
    path = min(data_folder().rglob(name), default=None)
    if path is None:
        print(f"{data_folder()} has no {name}, so that set is left out.")
    return path


def _seeds_of(data: str) -> str:
    return f"model.seeds={', '.join(seeds_setting(_SEED_WORDS[data]))}"


def _with_data(data: str, records: Iterable[Record]) -> list[Record]:
    return [dataclasses.replace(record, data=data) for record in records]


def _run_discovery(runner: Runner, data: str, *settings: str) -> list[Record]:
    records = runner.run("Discovered", "wiki.py", data, *settings)
    return _with_data(data, _select_methods(records, ["Discovered", "Successive k-means", RANDOM]))


def _classifying_tables(runner: Runner) -> list[Table]:
    """Compares the whole space of discovered facets with LSA, by F1 and by induction."""
    records = []
    for data in ("buildings", "wikispeedia", "heritage"):
        records += runner.run("Default", "wiki.py", data)
    if reuters := _supplied_file("reuters21578.jsonl.gz"):
        settings = [f"data.path={reuters}", "evaluation.baselines=LSA", "evaluation.repeats=1"]
        records += _with_data(
            "reuters21578", runner.run("Default", "reuters.py", "reuters", *settings)
        )
    records = _select_methods(records, ["Default", "LSA", ALWAYS_YES, RANDOM])
    tables = []
    for metric, title in [(MEAN_F1, "Mean F1 of the five classifiers"), (INDUCTION, "Induction")]:
        table_records = []
        for record in select(records, metric=metric):
            attribute = record.task.removeprefix(facet_scores.TASK_PREFIX)
            table_records.append(dataclasses.replace(record, data=f"{record.data}, {attribute}"))
        table_records += average_over_tasks(table_records, data="Mean")
        tables.append(
            pivot(table_records, title, column_of=lambda record: record.data, with_verdicts=True)
        )
    return tables


def _ablation_tables(runner: Runner) -> list[Table]:
    """Leaves out each part of the default method for facets in turn, with one seed."""
    table_records = []
    for part in _ABLATIONS:
        for supervision in ("Seeded", "Discovered"):
            records = _run_ablation(runner, part, supervision)
            for metric, label in [(SWITCH, "switch"), (MAP, "MAP")]:
                column = f"{supervision}: {label}"
                table_records += average_over_tasks(
                    select(records, metric=metric), method=part, data=column
                )
    title = "Means over clothes, heritage and wines"
    table = pivot(table_records, title, column_of=lambda record: record.data)
    return [dataclasses.replace(table, columns=["Left out", *table.columns[1:]])]


def _run_ablation(runner: Runner, part: str, supervision: str) -> list[Record]:
    method = f"{supervision}, without {part.lower()}"
    records = []
    for data in _NAMED_SETS:
        settings = [*_ABLATIONS[part], _NO_CLASSIFIERS, "evaluation.baselines="]
        if supervision == "Seeded":
            settings.append(_seeds_of(data))
        records += runner.run(method, "wiki.py", data, *settings, seeds=runner.seeds[:1])
    return select(records, method=method)


def _run_default_senses(runner: Runner) -> list[Record]:
    """Runs the default senses with each seed, and skip-gram with the first."""
    records = runner.run(
        "Ours", "text8.py", "wikispeedia", "evaluation.baselines=skip-gram", seeds=runner.seeds[:1]
    )
    if len(runner.seeds) > 1:
        records += runner.run("Ours", "text8.py", "wikispeedia", seeds=runner.seeds[1:])
    return records


def _sense_tables(runner: Runner) -> list[Table]:
    """Compares the default senses with their baselines."""
    records = _run_default_senses(runner)
    methods = ["Ours", "skip-gram", "skip-gram+", sense_scores.WIDE_WINDOW, RANDOM]
    records = _select_methods(records, methods)
    # The user's own lists of words have no place in the manual's tables.
    records = [record for record in records if not record.metric.startswith("% of your")]
    titles = {
        sense_scores.AGREEMENT: sense_scores.AGREEMENT,
        sense_scores.SPLITTING: "Words that are given several senses",
        sense_scores.SIMILARITY: "Word similarity: Spearman × 100",
        sense_scores.SCWS: "SCWS: Spearman × 100",
        sense_scores.WIC: "WiC: % right on the dev split",
        sense_scores.DIRECTION: sense_scores.DIRECTION,
        sense_scores.DETECTION: sense_scores.DETECTION,
    }
    tables = []
    for task, title in titles.items():
        task_records = select(records, task=task)
        if task_records:
            tables.append(pivot(task_records, title, with_verdicts=task != sense_scores.SPLITTING))
    return tables


_ENCODERS = {
    "BERT": "google-bert/bert-base-uncased",
    "DistilBERT": "distilbert/distilbert-base-uncased",
}


def _encoder_tables(runner: Runner) -> list[Table]:
    """Compares the senses of each encoder with the default's, with one seed."""
    words_file = runner.folder / "scored-words.txt"
    runner.folder.mkdir(parents=True, exist_ok=True)
    words_file.write_text("\n".join(sorted(load_benchmarks().sense_words())), encoding="utf-8")
    records = _run_default_senses(dataclasses.replace(runner, seeds=runner.seeds[:1]))
    for method, name in _ENCODERS.items():
        settings = [f"finish.encoder={name}", f"finish.words={words_file}"]
        records += runner.run(method, "text8.py", "wikispeedia", *settings, seeds=runner.seeds[:1])
    records = _select_methods(records, [*_ENCODERS, "Ours"])
    return [
        pivot(
            select(records, task=sense_scores.AGREEMENT), sense_scores.AGREEMENT, with_verdicts=True
        ),
        pivot(select(records, task=sense_scores.SPLITTING), "Words that are given several senses"),
    ]


def _steadiness_tables(runner: Runner) -> list[Table]:
    """Checks the default senses' confidence, their agreement between seeds, and `compare`."""
    _run_default_senses(runner)
    models = runner.load_senses("Ours", "wikispeedia")
    config = loading.load_preset("text8.py")
    config.data.name = "wikispeedia"
    corpus, _ = load_corpus(config.data, config.data.default)
    labelled_uses = load_benchmarks().senses["CoarseWSD-20"]

    tags = [sense_checks.calibration(model, labelled_uses) for model in models]
    pairs = [evaluation.stability(*pair, corpus) for pair in itertools.combinations(models, 2)]
    figures: dict[str, list[float]] = {
        "Short texts: % right": [100 * tag.right for tag in tags],
        "Short texts: mean confidence": [100 * tag.confidence for tag in tags],
        "Short texts: % that are 99% sure": [100 * tag.sure for tag in tags],
        "Short texts: % right when 99% sure": [100 * tag.right_when_sure for tag in tags],
        "Two seeds: % of split words with as many senses": [100 * same for same, _ in pairs],
        "Two seeds: ARI between their tags, × 100": [100 * ari for _, ari in pairs],
        "Of the 50 commonest words, those split": [
            sum(len(model.senses(word)) > 1 for word in model.words[:50]) for model in models
        ],
        "% of words that compare calls changed between random halves": [
            100 * sense_checks.false_changes(models[0], corpus)
        ],
    }
    rows = [
        [name, np.mean(values), min(values), max(values)]
        for name, values in figures.items()
        if values
    ]
    return [Table("How steady the default senses are", ["", "Mean", "Least", "Most"], rows)]


# The command

TABLES = {
    "papers-buildings": _buildings_tables,
    "papers-trees": _tree_tables,
    "papers-words": _word_tables,
    "results-switching": _switching_tables,
    "results-classifying": _classifying_tables,
    "results-ablation": _ablation_tables,
    "results-senses": _sense_tables,
    "results-steadiness": _steadiness_tables,
    "results-encoders": _encoder_tables,
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--workdir", type=Path, default=Path("runs/tables"))
    parser.add_argument("--gate_vectors", default="", help="a file, in place of GloVe's download")
    parser.add_argument("--seeds", type=int, nargs="+", default=_SEEDS)
    arguments = parser.parse_args(argv)
    with short_errors():
        devices.start_jax()
        runner = Runner(arguments.workdir, arguments.gate_vectors, arguments.seeds)
        with contextlib.redirect_stdout(sys.stderr):  # The runs' own output is not the result.
            tables = TABLES[arguments.table](runner)
        markdown = "\n\n".join(table.to_markdown() for table in tables)
        (arguments.workdir / f"{arguments.table}.md").write_text(f"{markdown}\n", encoding="utf-8")
        print(markdown)


if __name__ == "__main__":
    main()
