"""Trains the GM_KL paper's three methods, and prints its tables beside the published figures.

python -m experiments.gmkl_study
python -m experiments.gmkl_study --config.study.methods=GM_KL,ours,skip-gram
"""

import copy
from pathlib import Path

import joblib
from ml_collections import ConfigDict

import mixtures
from configs.sense_settings import config_for
from embedcore.archive import PathLike
from embedcore.errors import require, require_choice
from experiments import gmkl
from experiments.data.corpora import load_corpus
from experiments.data.sources import Source
from experiments.runs import cli
from experiments.runs.recorded import with_recorded_settings
from experiments.runs.tables import Table
from experiments.runs.verdicts import tables_among
from experiments.runs.workdir import Workdir
from experiments.sense_study import catalog, one_run, tables
from experiments.sense_study.sense_tables import sense_tables
from mixtures import baselines

__all__ = ["main", "run"]

METHODS = ("w2g", "w2gm", "GM_KL", "ours", "skip-gram")
SETTINGS = {
    "study.methods": f"Any of {', '.join(METHODS)}; each trains in a folder of the workdir",
    "model.dim": "Of the paper's three methods, as are all of model.* and train.*",
    "train.epochs": "Passes over the corpus; raise it to continue a finished study",
    "evaluation.files": gmkl.SETTINGS["evaluation.files"],
    "evaluation.unknown": gmkl.SETTINGS["evaluation.unknown"],
}


def run(config: ConfigDict, workdir: PathLike) -> list[Table]:
    """Trains the methods that `workdir` lacks, and writes the tables to its metrics.json."""
    methods, evaluation = config.study.methods, config.evaluation
    require(methods, f"study.methods needs at least one of {', '.join(METHODS)}.")
    for method in methods:
        require_choice("study.methods", method, METHODS)
    require_choice("evaluation.unknown", evaluation.unknown, tables.UNKNOWN_WORDS)
    require(not config.start, "A study trains every method from scratch, so it takes no start.")
    corpus, source = load_corpus(config.data, config.data.default)
    benchmarks = config.evaluate and catalog.benchmarks_of(config)

    with Workdir(workdir, config, source) as folder:
        models = {}
        for method in methods:
            print(f"\n{method}")
            train = _train_skip_gram if method == "skip-gram" else one_run.train
            own = with_recorded_settings(_config_of(method, config), folder.path / method)
            models[method] = train(own, folder.path / method, corpus, source)
        if "skip-gram" in models:
            models["skip-gram+"] = baselines.adjusted(models["skip-gram"], corpus)
        results = [
            tables.neighbours_table(model, evaluation.words, f"{method}: neighbours of each sense")
            for method, model in models.items()
            if model.params.logits.shape[1] > 1
        ]
        if benchmarks:
            published = [method for method in methods if method in catalog.PUBLISHED_SCWS]
            results += tables_among(
                tables.score_tables(models, benchmarks, evaluation.unknown, published)
            )
            results += tables_among(sense_tables(models, benchmarks, corpus))
        folder.write_json("metrics.json", {"format_version": 1, "data": source, "tables": results})
    print("", *results, f"Trained on {source.description}.", sep="\n\n")
    return results


def _config_of(method: str, study: ConfigDict) -> ConfigDict:
    config = copy.deepcopy(study).unlock()
    del config.study
    config.evaluate = False
    if method in ("ours", "skip-gram"):
        ours = config_for(mixtures.Options())
        config.model, config.train, config.finish = ours.model, ours.train, ours.finish
    elif method == "w2gm":
        config.model.update(energy="w2gm", covariance="spherical")
    elif method == "w2g":
        config.model.update(energy="w2g", components=1)
    return config


def _train_skip_gram(
    config: ConfigDict, workdir: Path, corpus: mixtures.Corpus, source: Source
) -> mixtures.Model:
    for section in ("model", "train", "finish", "evaluation"):
        del config[section]
    with Workdir(workdir, config, source) as folder:
        if folder.history is None:
            folder.save_model(baselines.fit_skip_gram(corpus, joblib.cpu_count(), config.seed), [])
        if not folder.is_finished:
            folder.publish(None)
    return mixtures.load(workdir / "model.npz")


def main() -> None:
    cli.main(run, "configs/text8_study.py", SETTINGS)


if __name__ == "__main__":
    main()
