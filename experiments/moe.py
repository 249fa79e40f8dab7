"""Learns several small vector spaces for each entity from its description, one per facet.

python -m experiments.moe --config=configs/wiki.py
python -m experiments.moe --config.data.path=shop.csv --workdir=runs/mine
"""

import functools
import warnings

from ml_collections import ConfigDict

import facets
from configs.facet_settings import BEFORE, options_of
from embedcore.archive import PathLike
from experiments.runs import cli
from experiments.runs.waiting import waiting

__all__ = ["main", "run"]

SETTINGS = {
    "data.max_words": "Only the commonest words are kept; 0 keeps all",
    "data.stop_words": "Words to leave out: english, your own as in der,die,das, or ''",
    "model.experts": "The number of facets",
    "model.total_dim": "Dimensions of all facets together",
    "model.seeds": "Named facets, as in 'place: japan brazil, topic: oil wheat', or in a file",
    "model.taught": "Label columns to learn a facet from, even if few rows are filled in",
    "model.taught_rows": "How many rows teach, leaving the rest to score; 0 uses all",
    "gate.vectors": "Word vectors: a file, a gmkl model.npz, or corpus; by default GloVe",
    "train.rounds": "EM rounds; raise it to continue a finished run",
    "evaluation.baselines": "LSA, LSA blocks, GloVe, MoEGloVe, MDS, IncAggGloVe, IncHDBMDS, ...",
    "evaluation.classifiers": "Any of DT1, DT3, SVM, KNN and Gaussian",
    "evaluation.repeats": "How many seeds to score each method with",
    "evaluation.min_members": "Smaller classes are not scored",
    "evaluation.entities": "The entities whose neighbours to print",
}

# The vectors are known by their content, wherever their file is.
_FREE = ("evaluation", "gate.vectors")


def run(config: ConfigDict, workdir: PathLike) -> facets.Model:
    """Trains, scores and writes a model. It resumes or returns one that `workdir` has."""
    # Imported here, so that --help and a mistyped flag wait for neither JAX nor scikit-learn.
    with waiting("Loading the libraries"):
        from experiments.data.cache import digest
        from experiments.data.entities import load_entities
        from experiments.facet_study import following, scoring, summary, teaching
        from experiments.facet_study.inputs import build_data
        from experiments.facet_study.tables import score_records, score_tables
        from experiments.facet_study.verdicts import summary_tables
        from experiments.runs.devices import require_memory
        from experiments.runs.recorded import with_recorded_settings
        from experiments.runs.training import train_resumably
        from experiments.runs.workdir import Workdir
        from experiments.views.report import write_report
        from facets.training.fitting import padded_epochs, unpadded

    config = teaching.resolved(with_recorded_settings(config, workdir, BEFORE))
    options = options_of(config)
    scoring.check_settings(config.evaluation, options)
    entities, source = load_entities(config.data, config.data.default)
    data, unseen = teaching.teach(build_data(entities, source, config), entities, config)
    options = options.with_room_for(data.taught)
    shown = summary.entities_to_show(data, config.evaluation.entities)
    require_memory(
        facets.estimate_memory(data, options), "Lower model.total_dim or data.max_words."
    )
    start = _init_aloud(config.seed, data, options)

    vectors = f"pre-trained ({digest([data.word_vectors])})" if data.coverage else "from the corpus"
    inputs = {"gate vectors": vectors}
    if data.taught:
        inputs["the labels that teach"] = digest([repr(data.taught)])
    with Workdir(workdir, config, source, "train.rounds", _FREE, inputs, BEFORE) as folder:
        if folder.is_finished:
            return facets.load(folder.path / "model.npz")
        train = functools.partial(padded_epochs, data=data, options=options)
        to_keep = functools.partial(unpadded, data=data, options=options)
        state, history = train_resumably(folder, start, train, "cells", to_keep)
        with waiting("Finishing the model"):
            model = facets.finish(state, data, options)
        folder.save_model(model, history)

        tables = [summary.words_table(model), summary.neighbours_table(model, shown)]
        with waiting("Scoring") as at_stage:
            switches = following.switch_records(model, unseen) if config.evaluate else []
            tables += [following.switch_table(switches)] if switches else []
            records = []
            if tasks := config.evaluate and scoring.make_tasks(unseen, config.evaluation):
                study = scoring.Study(data, options, tasks, config)
                scores = study.run(model, folder, at_stage)
                records = score_records(tasks, scores)
                tables += score_tables(study, scores, source.name)
                tables += summary_tables(records, unseen.labels, len(model.entities))
        facts = {"switches": switches, "coverage": data.coverage, "converged": model.converged}
        report = functools.partial(write_report, entities=entities)
        folder.publish(model, history, tables, report, scores=records, **facts)
    print("", *tables, sep="\n\n")
    return model


def _init_aloud(seed: int, data: facets.Data, options: facets.Options) -> "facets.State":
    """`facets.init`, with its warnings of unknown seeds as plain lines."""
    import jax

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        state = facets.init(jax.random.key(seed), data, options)
    for warning in caught:
        print(warning.message)
    return state


def main() -> None:
    cli.main(run, "configs/wiki.py", SETTINGS)


if __name__ == "__main__":
    main()
