"""One model of senses in its workdir: train or resume, finish, score and write."""

import copy
import functools

import jax
from ml_collections import ConfigDict

import mixtures
from configs.sense_settings import BEFORE, options_of
from embedcore.archive import PathLike
from experiments.data.sources import Source
from experiments.runs.devices import require_memory
from experiments.runs.training import train_resumably
from experiments.runs.waiting import waiting
from experiments.runs.workdir import Workdir
from experiments.sense_study.catalog import benchmarks_of
from experiments.sense_study.opening import open_model
from experiments.sense_study.references import recorded_skip_gram
from experiments.sense_study.sense_tables import pseudo_word_table, sense_tables
from experiments.sense_study.tables import neighbours_table, score_tables
from experiments.sense_study.verdicts import summary_tables
from experiments.views.report import write_report
from mixtures.training.fitting import corpus_for
from mixtures.training.loop import estimate_memory
from mixtures.training.start import Start, shape_of

_FREE = ("finish", "evaluation")  # Changing these needs no retraining.


def train(
    config: ConfigDict,
    workdir: PathLike,
    corpus: mixtures.Corpus,
    source: Source,
    show_tables: bool = False,
) -> mixtures.Model:
    start = open_model(config.start, config.data.encoding) if config.get("start") else None
    if start is not None:
        config = _shaped_like(config, start)
    options, evaluation = options_of(config), config.evaluation
    corpus = corpus_for(corpus, start)
    require_memory(estimate_memory(corpus, options), "Lower model.dim or raise data.min_count.")

    with Workdir(workdir, config, source, "train.epochs", _FREE, before=BEFORE) as folder:
        if folder.is_finished:
            return mixtures.load(folder.path / "model.npz")
        benchmarks = config.evaluate and benchmarks_of(config)

        trainer = functools.partial(mixtures.train, data=corpus, options=options)
        key = jax.random.key(config.seed)
        state = mixtures.init(key, corpus, options, start=start)
        state, history = train_resumably(folder, state, trainer, unit="pairs")
        losses = [step["loss"] for step in history]
        with waiting("Finding each word's senses" if options.split else "Finishing") as at_stage:
            model = mixtures.finish(
                state, corpus, options, start=start, losses=losses, at_stage=at_stage
            )
        del state
        folder.save_model(model, history)

        with waiting("Scoring"):
            tables, models = [neighbours_table(model, evaluation.words)], {"this model": model}
            if benchmarks:
                tables += sense_tables(models, benchmarks, corpus)
                recorded = recorded_skip_gram(source.name, model, evaluation.unknown)
                tables += score_tables(models, benchmarks, evaluation.unknown, recorded=recorded)
                tables += summary_tables(tables, benchmarks)
        if evaluation.get("pseudo_words"):
            plain = benchmarks.word_lists.get("plain words", ()) if benchmarks else ()
            fit = functools.partial(mixtures.fit, key, options=options)
            with waiting("Training again, with pseudo-words"):
                tables.append(pseudo_word_table(model, corpus, fit, plain))
        folder.publish(model, history, tables, report=write_report)
    for table in tables if show_tables else []:
        print(f"\n{table}")
    return model


def _shaped_like(config: ConfigDict, start: Start) -> ConfigDict:
    """The model's settings that the user did not give come from `start`."""
    config, theirs = copy.deepcopy(config), shape_of(start)
    for name in {"components", "split", "dim"} & getattr(config.model, "unset", set()):
        config.model[name] = theirs[name]
    return config
