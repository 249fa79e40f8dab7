"""Learns a mixture of Gaussians for each word of a corpus, one component per sense.

python -m experiments.gmkl
python -m experiments.gmkl --config.data.path=corpus.txt --workdir=runs/mine
"""

import functools

import jax
from ml_collections import ConfigDict

import mixtures
from configs.sense_settings import BEFORE, options_of
from embedcore.archive import PathLike
from embedcore.errors import require_choice
from experiments.data.corpora import load_corpus
from experiments.data.sources import Source
from experiments.runs import cli
from experiments.runs.devices import require_memory
from experiments.runs.recorded import with_recorded_settings
from experiments.runs.training import train_resumably
from experiments.runs.workdir import Workdir
from experiments.sense_study.catalog import load_benchmarks
from experiments.sense_study.tables import UNKNOWN_WORDS, neighbours_table, score_tables
from experiments.views.report import write_report
from mixtures.training.loop import estimate_memory

__all__ = ["main", "run"]

SETTINGS = {
    "model.components": "The most senses that a word can have",
    "model.dim": "Dimensions of each component",
    "model.covariance": "spherical or diagonal",
    "model.energy": "gm_kl, gm_kl_reverse, w2gm, w2g or w2g_kl",
    "train.epochs": "Passes over the corpus; raise it to continue a finished run",
    "train.window": "Context words on either side",
    "train.subsample": "Words more frequent than this are thinned out; 0 keeps all",
    "train.learning_rate": "Adagrad's",
    "train.batch_words": "Words a step; 0 suits the device",
    "evaluation.files": "Your own files of word pairs, each with a rating or True/False",
    "evaluation.unknown": "drop pairs with an unknown word, or share one unk row",
    "evaluation.words": "The words whose senses to print",
}

_FREE = ("finish", "evaluation")  # Changing these needs no retraining.

# Every device repeats a step's update, so on a CPU two cores do better as one device than as two.
CORES_PER_DEVICE = 2


def run(config: ConfigDict, workdir: PathLike) -> mixtures.Model:
    """Trains, scores and writes a model. It resumes or returns one that `workdir` has."""
    config = with_recorded_settings(config, workdir, BEFORE)
    options_of(config)  # A bad setting is refused before the corpus is read.
    require_choice("evaluation.unknown", config.evaluation.unknown, UNKNOWN_WORDS)
    return train(config, workdir, *load_corpus(config.data, config.data.default), show_tables=True)


def train(
    config: ConfigDict,
    workdir: PathLike,
    corpus: mixtures.Corpus,
    source: Source,
    show_tables: bool = False,
) -> mixtures.Model:
    options, evaluation = options_of(config), config.evaluation
    require_memory(estimate_memory(corpus, options), "Lower model.dim or raise data.min_count.")

    with Workdir(workdir, config, source, "train.epochs", _FREE, before=BEFORE) as folder:
        if folder.is_finished:
            return mixtures.load(folder.path / "model.npz")
        benchmarks = config.evaluate and load_benchmarks(
            evaluation.files, config.data.pairs_encoding or config.data.encoding
        )

        trainer = functools.partial(mixtures.train, data=corpus, options=options)
        start = mixtures.init(jax.random.key(config.seed), corpus, options)
        state, history = train_resumably(folder, start, trainer, unit="pairs")
        model = mixtures.finish(state, corpus, options)

        tables = [neighbours_table(model, evaluation.words)]
        if benchmarks:
            tables += score_tables({"this model": model}, benchmarks, evaluation.unknown)
        folder.publish(model, history, tables, report=write_report)
    for table in tables if show_tables else []:
        print(f"\n{table}")
    return model


def main() -> None:
    cli.main(run, "configs/text8.py", SETTINGS, CORES_PER_DEVICE)


if __name__ == "__main__":
    main()
