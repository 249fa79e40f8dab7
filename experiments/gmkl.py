"""Learns a mixture of Gaussians for each word of a corpus, one component per sense.

python -m experiments.gmkl
python -m experiments.gmkl --config.data.path=corpus.txt --workdir=runs/mine
python -m experiments.gmkl --config=configs/text8_pilot.py --sweep seed=0,1,2
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
from pathlib import Path
from typing import Any, NamedTuple

from etils import epy
from ml_collections import ConfigDict

import mixtures
from configs.common.sense_settings import keys_of, options_of
from configs.common.tracking import fill_unset
from embedcore.archive import PathLike
from embedcore.fingerprints import describe_edits
from embedcore.io.benchmarks import read_words
from experiments import legacy
from experiments.data.cache import digest, file_digest
from experiments.runs import cli, devices, run_settings
from experiments.runs.console import waiting
from experiments.runs.sharing import shared
from experiments.runs.tables import Table
from experiments.runs.workdir import ReportWriter, Workdir
from mixtures import digests

# These load on first use, so that --help and a mistyped flag don't wait for JAX or scikit-learn.
# Only modules can be imported in this way, not the names in them.
with epy.lazy_imports():
    import jax

    from experiments.data import benchmarks, corpora, sources, vectors
    from experiments.runs import training
    from experiments.scoring import sense_run
    from experiments.views import report
    from mixtures import bert, evaluation, fitting
    from mixtures.training import loss, step, warm_start

__all__ = ["main", "run"]

# The settings that --help lists, besides those that both commands have.
_SETTINGS_HELP = {
    "model.components": "The most senses that a word can have",
    "model.split": "False trains all components from the start, as the papers do",
    "finish.sense_likeness": "Merge senses above this cosine; raising it needs no retraining",
    "finish.encoder": "A BERT or DistilBERT, by its hub name or folder, to tell senses apart",
    "finish.words": "A file of the words to use finish.encoder for; by default all words",
    "start": "A run or a model.npz to warm-start from, or a file of initial word vectors",
    "model.dim": "Dimensions of each component",
    "model.covariance": "spherical or diagonal",
    "model.energy": "gm_kl, gm_kl_reverse, w2gm, w2g or w2g_kl",
    "train.epochs": "Passes over the corpus; raise it to continue a finished run",
    "train.window": "Context words on either side",
    "train.subsample": "Words more frequent than this are thinned out; 0 keeps all",
    "train.learning_rate": "The learning rate of Adagrad",
    "train.batch_words": "Words per training step; 0 chooses a size for the device",
    "evaluation.baselines": "Set to skip-gram to train and score gensim's skip-gram as well",
    "evaluation.files": "Your own files of word pairs, each with a rating or True/False",
    "evaluation.senses": "Your own tables of word, sense, text and position",
    "evaluation.pseudo_words": "Tests the senses with no labels, by training a second time",
    "evaluation.unknown": "Unknown words: drop their pairs, unk (one shared vector), or guess",
    "evaluation.words": "The words whose senses to print",
}


def main() -> None:
    cli.main(
        run, "configs/text8.py", _SETTINGS_HELP, run_in_sweep=run_in_sweep, check=_check_config
    )


def run(config: ConfigDict, workdir: PathLike) -> mixtures.Model:
    """Trains, scores and writes a model. If `workdir` has this run, it is resumed or returned.

    In a notebook, it uses the JAX that the notebook has started, and saves a checkpoint before it
    obeys the stop button. Bad input raises an InputError.
    """
    return run_in_sweep(config, workdir, with_report=True)


def run_in_sweep(
    config: ConfigDict, workdir: PathLike, with_report: bool = False
) -> mixtures.Model:
    """Does what `run` does, but by default writes no report and prints no tables, as in a sweep."""
    with waiting("Loading the libraries"):
        importlib.import_module("experiments.scoring.sense_run")  # It imports all the slow ones.

    devices.limit_compiled_code()
    job = _load(config, workdir)
    with _open_workdir(job, workdir, with_report) as folder:
        if folder.is_finished:
            return folder.load_model(mixtures.Model)
        test_sets = _load_test_sets(job)
        model = folder.load_model(mixtures.Model) if folder.is_trained else _fit(job, folder)
        tables, metrics = _score(model, job, test_sets, folder)
        write_report = _report_writer(model, folder) if with_report else None
        folder.publish(tables, metrics, write_report)
    if with_report:
        print("", *tables, sep="\n\n")
    training.warn_if_stalled(folder.history, job.config)
    return model


# Load


class _Job(NamedTuple):
    """The settings and data of a run, read and checked before its workdir is touched."""

    config: ConfigDict  # With the settings that came from the workdir and from `start`.
    options: mixtures.Options
    source: sources.Source
    corpus: mixtures.Corpus
    start: warm_start.Start | None
    encoded_words: list[str] | None  # The words that `finish.encoder` reads. None means all.
    trained_by: str  # "the kernel" or "the plain equations", for metrics.json.


def _load(user_config: ConfigDict, workdir: PathLike) -> _Job:
    """Completes and checks the settings, and reads the data."""
    config, start = _complete_settings(user_config, workdir)
    sense_run.check_sense_config(config)  # A bad setting is refused before the data is read.
    options = options_of(config)
    if isinstance(start, mixtures.Model):
        start.provenance.require_user_functions(options)

    read = functools.partial(corpora.load_corpus, config.data, config.data.default, start)
    corpus, source = shared("data", read, inputs=config.data.to_dict()) if start is None else read()
    devices.require_memory(
        step.estimate_memory(corpus, options),
        "Lower model.dim or finish.examples, or raise data.min_count.",
    )
    words_file = config.finish.words
    return _Job(
        config=config,
        options=options,
        source=source,
        corpus=corpus,
        start=start,
        encoded_words=read_words(words_file, config.data.encoding) if words_file else None,
        trained_by=training.announce_equations(
            options.equations, digests.ALL, "the kernel", loss.why_not_the_kernel(options)
        ),
    )


def _complete_settings(
    user_config: ConfigDict, workdir: PathLike
) -> tuple[ConfigDict, warm_start.Start | None]:
    """Returns the config with what the user left unset filled in, and any warm start."""
    legacy.refuse_removed_options(user_config)
    config = run_settings.with_recorded_settings(user_config, workdir)
    if not config.start:
        return config, None
    if run_settings.names_a_model(config.start):
        return config, run_settings.open_start(config, workdir, mixtures.Model)
    word_vectors = vectors.load_word_vectors(config.start, config.data.encoding)
    fill_unset(config, keys_of(warm_start.inherited_settings(word_vectors)))
    return config, word_vectors


def _check_config(config: ConfigDict) -> None:
    """Refuses the bad settings of a sweep's run, before any run trains."""
    if not config.start:  # Otherwise some settings are still to come from that model.
        sense_run.check_sense_config(config)


def _open_workdir(job: _Job, workdir: PathLike, with_report: bool) -> Workdir:
    return Workdir(
        workdir,
        job.config,
        job.source,
        inputs=_input_digests(job),
        may_grow="train.epochs",
        may_differ=["finish"],  # These settings apply after the last checkpoint.
        needs_report=with_report,
    )


def _input_digests(job: _Job) -> dict[str, str]:
    """Describes the content of the start, the test files, the word list and the equations.

    Workdirs store this. An encoder from the hub is compared only by its name.
    """
    if job.start is None:
        start = "none"
    elif isinstance(job.start, mixtures.Model):
        start = f"a model ({digest([job.start.words, job.start.counts, *job.start.params])})"
    else:
        start = f"vectors ({digest(job.start)})"
    test_files = [*job.config.evaluation.files, *job.config.evaluation.senses]
    return {
        "start": start,
        "evaluation.content": file_digest(test_files if job.config.evaluate else []),
        "finish.encoder.content": _encoder_digest(job.config.finish.encoder),
        "finish.words": (
            "" if job.encoded_words is None else f"a list ({digest(job.encoded_words)})"
        ),
        **run_settings.equations_input(describe_edits(job.options.equations)),
    }


def _encoder_digest(encoder: object) -> str:
    """Returns a digest of the weights in an encoder's folder, which may have been tuned again."""
    if not encoder or not isinstance(encoder, str):
        return ""
    weights = Path(encoder).expanduser() / "model.safetensors"
    return file_digest([str(weights)]) if weights.is_file() else ""


def _load_test_sets(job: _Job) -> benchmarks.Benchmarks | None:
    """Loads the benchmarks before training, so as to refuse a user's file that can't be scored."""
    if not job.config.evaluate:
        return None
    read = functools.partial(benchmarks.benchmarks_for_config, job.config)
    settings = [job.config.data.to_dict(), job.config.evaluation.to_dict()]
    test_sets = shared("benchmarks", read, inputs=settings)
    vocabulary = set(job.corpus.words)
    for path in job.config.evaluation.senses:
        labelled_uses = test_sets.senses[path]
        known_targets = {
            word
            for word in set(labelled_uses.words)
            if word in vocabulary or job.corpus.tokenizer.normalize(word) in vocabulary
        }
        evaluation.require_a_known_target(labelled_uses, known_targets)
    return test_sets


# Fit


def _fit(job: _Job, folder: Workdir) -> mixtures.Model:
    """Does what `mixtures.fit` does, but with checkpoints, and saves the model."""
    encoder = job.config.finish.encoder or None
    if isinstance(encoder, str):
        with waiting("Loading the encoder"):
            encoder = bert.Encoder(encoder)
    fitting.check_encoder(job.corpus, job.options, job.start, encoder, job.encoded_words)

    key = jax.random.key(job.config.seed)
    state = mixtures.init(key, job.corpus, job.options, start=job.start)
    state, history = training.train_resumably(
        folder,
        state,
        train=functools.partial(mixtures.train, data=job.corpus, options=job.options),
        work_unit="pairs",
    )
    with waiting("Finding each word's senses" if job.options.split else "Finishing") as at_stage:
        model = mixtures.finish(
            state,
            job.corpus,
            job.options,
            start=job.start,
            losses=[entry["loss"] for entry in history],
            at_stage=at_stage,
            use_encoder=encoder,
            encoded_words=job.encoded_words,
            keep=folder.stage_keeper(history),
        )
    if training.is_stalled(history, job.config):  # A flat loss would pass for convergence.
        model = dataclasses.replace(model, converged=False)
    return folder.save_model(model, history)


# Score


def _score(
    model: mixtures.Model, job: _Job, test_sets: benchmarks.Benchmarks | None, folder: Workdir
) -> tuple[list[Table], dict[str, Any]]:
    """Returns the tables of results, and the other entries of metrics.json."""
    neighbours = sense_run.neighbours_table(model, job.config.evaluation.words)
    score_tables, metrics = sense_run.score_run(model, job.corpus, test_sets, job.config, folder)
    return [neighbours, *score_tables], {"trained_by": job.trained_by, **metrics}


# Report


def _report_writer(model: mixtures.Model, folder: Workdir) -> ReportWriter:
    return functools.partial(report.write_report, folder.path, model)


if __name__ == "__main__":
    main()
