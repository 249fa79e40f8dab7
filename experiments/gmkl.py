"""Learns a mixture of Gaussians for each word of a corpus, one component per sense.

python -m experiments.gmkl
python -m experiments.gmkl --config.data.path=corpus.txt --workdir=runs/mine
python -m experiments.gmkl --config=configs/text8_pilot.py --sweep seed=0,1,2
"""

from ml_collections import ConfigDict

import mixtures
from configs.sense_settings import options_of
from embedcore.archive import PathLike
from experiments.runs import cli
from experiments.runs.waiting import waiting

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
        from experiments.sense_study.one_run import train, with_start
        from experiments.sense_study.scores import check_settings

    config, start = with_start(with_recorded_settings(config, workdir), workdir)
    check_settings(config)  # A bad setting is refused before the corpus is read.
    if isinstance(start, mixtures.Model):
        start.provenance.require_functions_in(options_of(config))
    corpus, source = load_corpus(config.data, config.data.default, start)
    return train(config, workdir, corpus, source, start, is_alone)


def _check(config: ConfigDict) -> None:
    from experiments.sense_study.scores import check_settings

    if not config.start:  # Otherwise some settings are still to come from it.
        check_settings(config)


def main() -> None:
    cli.main(run, "configs/text8.py", SETTINGS, run_cell=run_cell, check=_check)


if __name__ == "__main__":
    main()
