"""Learns a mixture of Gaussians for each word of a corpus, one component per sense.

python -m experiments.gmkl
python -m experiments.gmkl --config.data.path=corpus.txt --workdir=runs/mine
python -m experiments.gmkl --config=configs/text8_pilot.py --sweep seed=0,1,2
"""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

import mixtures
from configs.common.sense_settings import keys_of, options_of
from configs.common.tracking import fill_unset
from embedcore.archive import PathLike
from embedcore.fingerprints import describe_edits
from embedcore.io.benchmarks import LabelledUses, read_words
from embedcore.io.vectors import is_stored_model
from embedcore.progress import has_stalled
from experiments.data.benchmarks import benchmarks_for_config
from experiments.data.cache import digest, file_digest
from experiments.data.sources import Source
from experiments.data.vectors import load_word_vectors
from experiments.runs import cli
from experiments.runs.console import waiting
from experiments.runs.contents import load_model
from experiments.runs.devices import require_memory
from experiments.runs.recorded import equations_input, open_start
from experiments.runs.training import announce_equations, train_resumably
from experiments.runs.workdir import Workdir
from experiments.scoring.runs import logged_losses, warn_if_stalled
from experiments.scoring.sense_run import neighbours_table, score_run
from experiments.views.report import write_report
from mixtures import bert, digests
from mixtures.evaluation import unknown_targets
from mixtures.fitting import external_of
from mixtures.training.loss import why_not_the_kernel
from mixtures.training.step import estimate_memory
from mixtures.training.warm_start import Start, settings_of

__all__ = ["main", "run"]

SETTINGS = {
    "model.components": "The most senses that a word can have",
    "model.split": "False trains all components from the start, as the papers do",
    "finish.sense_likeness": "Raise it for more senses; it needs no retraining",
    "finish.encoder": "A BERT or DistilBERT, by its hub name or folder, to tell senses apart",
    "finish.words": "A file of the words that the encoder is to read; by default all",
    "start": "A run or a model.npz to go on from, or a file of word vectors to begin with",
    "model.dim": "Dimensions of each component",
    "model.covariance": "spherical or diagonal",
    "model.energy": "gm_kl, gm_kl_reverse, w2gm, w2g or w2g_kl",
    "train.epochs": "Passes over the corpus; raise it to continue a finished run",
    "train.window": "Context words on either side",
    "train.subsample": "Words more frequent than this are thinned out; 0 keeps all",
    "train.learning_rate": "Adagrad's",
    "train.batch_words": "Words a step; 0 suits the device",
    "evaluation.baselines": "skip-gram trains gensim's on the same tokens, and scores it too",
    "evaluation.files": "Your own files of word pairs, each with a rating or True/False",
    "evaluation.senses": "Your own tables of word, sense, text and position",
    "evaluation.pseudo_words": "Tests the senses with no labels, by training a second time",
    "evaluation.unknown": "drop pairs with an unknown word, share one unk row, or guess",
    "evaluation.words": "The words whose senses to print",
}


def run(config: ConfigDict, workdir: PathLike) -> "mixtures.Model":
    """Trains, scores and writes a model. It resumes or returns one that `workdir` has."""
    return run_cell(config, workdir, is_alone=True)


def run_cell(config: ConfigDict, workdir: PathLike, is_alone: bool = False) -> "mixtures.Model":
    """A run that is not alone, but a cell of a sweep, writes no report and prints no tables."""
    # Imported here, so that --help and a mistyped flag do not wait for JAX.
    with waiting("Loading the libraries"):
        from experiments.data.corpora import load_corpus
        from experiments.runs.recorded import with_recorded_settings
        from experiments.scoring.sense_run import check_settings

    config, start = with_start(with_recorded_settings(config, workdir), workdir)
    check_settings(config)  # A bad setting is refused before the corpus is read.
    if isinstance(start, mixtures.Model):
        start.provenance.require_user_functions(options_of(config))
    corpus, source = load_corpus(config.data, config.data.default, start)
    return train(config, workdir, corpus, source, start, is_alone)


def _check(config: ConfigDict) -> None:
    from experiments.scoring.sense_run import check_settings

    if not config.start:  # Otherwise some settings are still to come from it.
        check_settings(config)


def main() -> None:
    cli.main(run, "configs/text8.py", SETTINGS, run_cell=run_cell, check=_check)


# MERGED from experiments/sense_study/one_run.py
# One model of senses in its workdir: train or resume, finish, score and write.


def with_start(config: ConfigDict, workdir: PathLike) -> tuple[ConfigDict, Start | None]:
    """Opens `config.start`, from which the settings that are still unset then come."""
    if not config.start:
        return config, None
    path = Path(config.start).expanduser()
    if is_stored_model(path) or path.is_dir() or path.suffix == ".npz":
        return config, open_start(config, workdir)
    vectors = load_word_vectors(config.start, config.data.encoding)
    fill_unset(config, keys_of(settings_of(vectors)))
    return config, vectors


def train(
    config: ConfigDict,
    workdir: PathLike,
    corpus: mixtures.Corpus,
    source: Source,
    start: Start | None = None,
    is_alone: bool = False,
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
        **equations_input(describe_edits(options.equations)),
    }
    trained_by = announce_equations(
        options.equations, digests.ALL, "the kernel", why_not_the_kernel(options)
    )
    with Workdir(
        workdir, config, source, "train.epochs", ["finish"], inputs, needs_report=is_alone
    ) as folder:
        if folder.is_finished:
            return load_model(folder.path)
        benchmarks = benchmarks_for_config(config) if config.evaluate else None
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

        tables = [neighbours_table(model, evaluation.words)]
        score_tables, metrics = score_run(model, corpus, benchmarks, config, folder)
        tables += score_tables
        report = write_report if is_alone else None
        folder.publish(model, tables, report, trained_by=trained_by, **metrics)
    if is_alone:
        print("", *tables, sep="\n\n")
    warn_if_stalled(folder.history or (), config.to_dict())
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
    if start is None and has_stalled(logged_losses(history)):
        model = dataclasses.replace(model, converged=False)  # A flat loss would pass for settled.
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


if __name__ == "__main__":
    main()
