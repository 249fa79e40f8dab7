"""Both papers' tables from their presets, beside the published figures and their claims."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

import facets
from configs import methods
from embedcore.search import unit_rows
from experiments.data.entities import load_entities
from experiments.facet_study.inputs import build_data
from experiments.reproduce.cells import Lab, in_order
from experiments.runs.tables import Table
from experiments.scoring import published, sense_scores, verdicts
from experiments.scoring.facet_scores import ALWAYS_YES, MEAN_F1, Scorer
from experiments.scoring.pivots import pivot
from experiments.scoring.records import RANDOM, Record, average, select
from facets.evaluation import CLASSIFIERS, Embedding
from facets.targets import document_frequency

_RIVALS = ("GloVe Adagrad", "GloVe", "MDS", "IncAggGloVe", "IncHDBGloVe", "IncAggMDS", "IncHDBMDS")
# Each differs from the one before it in the cells that it fits.
_MIXTURES = {
    "Non-zero cells": ("wiki_paper.py", "train.zero_weight=0"),
    "Sampled zero cells": ("wiki_paper.py",),
    "Every cell": ("wiki_notebook.py",),
}
_WORD_METHODS = {
    **{name: (file,) for name, file in methods.OF_SENSES.items()},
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
    records = _over_attributes(records + published.beside(records))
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
    config = methods.preset("wiki_pilot.py")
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
    records += published.beside(records, list(methods.OF_SENSES))
    records = [dataclasses.replace(record, note="") for record in records]
    similarity = select(records, task=sense_scores.SIMILARITY)
    scws = [each for each in select(records, task="SCWS") if each.metric in published.SCWS_METRICS]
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
