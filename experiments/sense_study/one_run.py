"""One model of senses in its workdir: train or resume, finish, score and write."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

import mixtures
from configs.sense_settings import keys_of, options_of
from configs.tracking import fill_unset
from embedcore.archive import PathLike
from embedcore.io.senses import LabelledUses, read_words
from embedcore.io.vectors import is_model
from experiments.data.cache import digest, file_digest
from experiments.data.sources import Source
from experiments.runs.devices import require_memory
from experiments.runs.models import load_model
from experiments.runs.starting import open_start
from experiments.runs.training import train_resumably
from experiments.runs.verdicts import with_verdicts
from experiments.runs.waiting import waiting
from experiments.runs.workdir import Workdir
from experiments.sense_study.catalog import benchmarks_of
from experiments.sense_study.opening import open_model
from experiments.sense_study.sense_tables import pseudo_word_table, sense_tables
from experiments.sense_study.tables import neighbours_table, score_tables
from experiments.views.report import write_report
from mixtures import bert
from mixtures.evaluation.senses import unknown_targets
from mixtures.training.fitting import external_of
from mixtures.training.loop import estimate_memory
from mixtures.training.start import Start, settings_of


def with_start(config: ConfigDict, workdir: PathLike) -> tuple[ConfigDict, Start | None]:
    """Opens `config.start`, from which the settings that are still unset then come."""
    if not config.start:
        return config, None
    if is_model(Path(config.start).expanduser()) or Path(config.start).is_dir():
        return config, open_start(config, workdir)
    vectors = open_model(config.start, config.data.encoding)
    fill_unset(config, keys_of(settings_of(vectors)))
    return config, vectors


def train(
    config: ConfigDict,
    workdir: PathLike,
    corpus: mixtures.Corpus,
    source: Source,
    start: Start | None = None,
    show_tables: bool = False,
) -> mixtures.Model:
    options, evaluation, key = options_of(config), config.evaluation, jax.random.key(config.seed)
    require_memory(
        estimate_memory(corpus, options),
        "Lower model.dim or finish.examples, or raise data.min_count.",
    )
    own_files = [*evaluation.files, *evaluation.senses] if config.evaluate else []
    words = read_words(config.finish.words, config.data.encoding) if config.finish.words else None
    inputs = {
        "start": _content_of(start),
        "evaluation.content": file_digest(own_files),
        "finish.words": "" if words is None else f"a list ({digest(words)})",
    }
    with Workdir(workdir, config, source, "train.epochs", ["finish"], inputs) as folder:
        if folder.is_finished:
            return load_model(folder.path)
        benchmarks = config.evaluate and benchmarks_of(config)
        if benchmarks:
            _require_targets([benchmarks.senses[path] for path in evaluation.senses], corpus)
        if folder.history is None:
            encoder = config.finish.encoder or None
            with waiting("Loading the encoder"):
                encoder = bert.Encoder(encoder) if isinstance(encoder, str) else encoder
            external_of(corpus, options, start, encoder, words)  # Refuses bad ones at once.
            model = _train_and_save(
                folder, key, corpus, options, start, use_encoder=encoder, encoded_words=words
            )
        else:
            model = load_model(folder.path)

        with waiting("Scoring"):
            tables, models = [neighbours_table(model, evaluation.words)], {"this model": model}
            if benchmarks:
                tables += with_verdicts(
                    [
                        *sense_tables(models, benchmarks, corpus),
                        *score_tables(models, benchmarks, evaluation.unknown),
                    ],
                    "Scores are out of 100, and the noise is two standard errors of the model's.",
                )
        if evaluation.get("pseudo_words"):
            plain = benchmarks.word_lists.get("plain words", ()) if benchmarks else ()
            fit = functools.partial(mixtures.fit, key, options=options)
            with waiting("Training again, with pseudo-words"):
                tables.append(pseudo_word_table(model, corpus, fit, plain))
        folder.publish(model, tables, report=write_report)
    for table in tables if show_tables else []:
        print(f"\n{table}")
    return model


def _train_and_save(
    folder: Workdir,
    key: jax.Array,
    corpus: mixtures.Corpus,
    options: mixtures.Options,
    start: Start | None,
    **encoding: Any,
) -> mixtures.Model:
    trainer = functools.partial(mixtures.train, data=corpus, options=options)
    state = mixtures.init(key, corpus, options, start=start)
    state, history = train_resumably(folder, state, trainer, unit="pairs")
    losses = [step["loss"] for step in history]
    with waiting("Finding each word's senses" if options.split else "Finishing") as at_stage:
        stages: dict[str, Any] = {"at_stage": at_stage, "keep": folder.keeper(history)}
        model = mixtures.finish(
            state, corpus, options, start=start, losses=losses, **stages, **encoding
        )
    return folder.save_model(model, history)


def _require_targets(labelled: Sequence[LabelledUses], corpus: mixtures.Corpus) -> None:
    """A file of the user's that could not be scored is refused before training."""
    words = set(corpus.words)
    for uses in labelled:
        spellings = {word: {word, corpus.tokenizer.normalize(word)} for word in uses.words}
        unknown_targets(uses, {word for word in spellings if spellings[word] & words})


def _content_of(start: Start | None) -> str:
    if isinstance(start, mixtures.Model):
        return f"a model ({digest([start.words, start.counts, *start.params])})"
    return "none" if start is None else f"vectors ({digest(start)})"
