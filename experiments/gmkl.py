"""Learns a mixture of Gaussians for each word of a corpus, one component per sense.

python -m experiments.gmkl
python -m experiments.gmkl --config.data.path=corpus.txt --workdir=runs/mine
"""

from ml_collections import ConfigDict

import mixtures
from configs.sense_settings import options_of
from embedcore.archive import PathLike
from embedcore.errors import require_choice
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
    "evaluation.files": "Your own files of word pairs, each with a rating or True/False",
    "evaluation.senses": "Your own tables of word, sense, text and position",
    "evaluation.pseudo_words": "Tests the senses with no labels, by training a second time",
    "evaluation.unknown": "drop pairs with an unknown word, share one unk row, or guess",
    "evaluation.words": "The words whose senses to print",
}


def run(config: ConfigDict, workdir: PathLike) -> "mixtures.Model":
    """Trains, scores and writes a model. It resumes or returns one that `workdir` has."""
    # Imported here, so that --help and a mistyped flag do not wait for JAX.
    with waiting("Loading the libraries"):
        from experiments.data.corpora import load_corpus
        from experiments.runs.recorded import with_recorded_settings
        from experiments.sense_study.one_run import train, with_start
        from experiments.sense_study.tables import UNKNOWN_WORDS

    config, start = with_start(with_recorded_settings(config, workdir), workdir)
    options = options_of(config)  # A bad setting is refused before the corpus is read.
    if isinstance(start, mixtures.Model):
        start.provenance.require_functions_in(options)
    require_choice("evaluation.unknown", config.evaluation.unknown, UNKNOWN_WORDS)
    corpus, source = load_corpus(config.data, config.data.default, start)
    return train(config, workdir, corpus, source, start, show_tables=True)


def main() -> None:
    cli.main(run, "configs/text8.py", SETTINGS)


if __name__ == "__main__":
    main()
