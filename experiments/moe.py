"""Learns several small vector spaces for each entity from its description, one per facet.

python -m experiments.moe --config=configs/wiki.py
python -m experiments.moe --config.data.path=shop.csv --workdir=runs/mine
python -m experiments.moe --config=configs/wiki_pilot.py --sweep model.experts=2,4 --sweep seed=0,1
"""

import dataclasses
import functools

from ml_collections import ConfigDict

import facets
from configs.common.facet_settings import options_of
from embedcore.archive import PathLike
from experiments.runs import cli
from experiments.runs.console import waiting

__all__ = ["main", "run"]

SETTINGS = {
    "data.max_words": "Only the commonest words are kept; 0 keeps all",
    "data.stop_words": "Words to leave out: a language, a file, your own as in der,das, or ''",
    "data.language": "Such as german: its stop words, stems and case rules",
    "data.vectors": "The entities' own embeddings: a .npy file, or a column of the table",
    "start": "A run or a model.npz whose facets keep their names and coordinates",
    "model.experts": "The number of facets",
    "model.total_dim": "Dimensions of all facets together",
    "model.seeds": "Named facets, as in 'place: japan brazil, topic: oil wheat', or in a file",
    "model.taught": "Label columns to learn a facet from, even if few rows are filled in",
    "model.taught_rows": "How many rows teach, leaving the rest to score; 0 uses all",
    "model.given": "Columns of numbers, dates or classes that are facets as they are",
    "model.exclude": "Words that a facet must not take, as in 'grape: oak'",
    "gate.vectors": "Word vectors: a file, a gmkl model.npz, or corpus; by default GloVe",
    "train.rounds": "EM rounds; raise it to continue a finished run",
    "evaluation.baselines": "Config files, or LSA, LSA blocks, GloVe, MoEGloVe, MDS, ...",
    "evaluation.classifiers": "Any of DT1, DT3, SVM, KNN and Gaussian",
    "evaluation.repeats": "How many seeds to score each method with",
    "evaluation.min_members": "Smaller classes are not scored",
    "evaluation.entities": "The entities whose neighbours to print",
}


def run(config: ConfigDict, workdir: PathLike) -> facets.Model:
    """Trains, scores and writes a model. It resumes or returns one that `workdir` has."""
    return run_cell(config, workdir, is_alone=True)


def run_cell(config: ConfigDict, workdir: PathLike, is_alone: bool = False) -> facets.Model:
    """A run that is not alone, but a cell of a sweep, writes no report and prints no tables."""
    # Imported here, so that --help and a mistyped flag wait for neither JAX nor scikit-learn.
    with waiting("Loading the libraries"):
        import jax

        from experiments.data import facet_inputs
        from experiments.data.entities import cached_word_counts, load_entities
        from experiments.data.facet_inputs import build_data, inputs_of, with_start
        from experiments.runs.contents import load_model
        from experiments.runs.devices import require_memory
        from experiments.runs.recorded import with_recorded_settings
        from experiments.runs.training import train_resumably
        from experiments.runs.workdir import Workdir
        from experiments.scoring import facet_run
        from experiments.scoring.runs import warn_if_stalled
        from experiments.views.report import write_report
        from facets.fitting import padded_epochs, random_state, unpadded

    config, earlier = with_start(with_recorded_settings(config, workdir), workdir)
    config = facet_inputs.resolved(config)
    options = options_of(config)
    facet_run.check_settings(config)
    if earlier is not None:
        earlier.provenance.require_user_functions(options)
    entities, source = load_entities(config.data, config.data.default, earlier)
    data, unseen = facet_inputs.teach(
        build_data(entities, source, config, earlier), entities, config
    )
    options = options.with_room_for(data.taught)
    shown = facet_run.entities_to_show(data, config.evaluation.entities)
    require_memory(
        facets.estimate_memory(data, options), "Lower model.total_dim or data.max_words."
    )
    start = random_state(jax.random.key(config.seed), data, options)
    trained_by = facet_run.announce_method(options)

    inputs, stand_ins = inputs_of(data, entities, config)
    free = ["gate.vectors", "data.vectors"]  # Known by their content, wherever their file is.
    with Workdir(
        workdir, config, source, "train.rounds", free, inputs, stand_ins, needs_report=is_alone
    ) as folder:
        if folder.is_finished:
            return load_model(folder.path)
        if folder.history is None:
            train = functools.partial(padded_epochs, data=data, options=options)
            to_keep = functools.partial(unpadded, data=data, options=options)
            state, history = train_resumably(folder, start, train, "cells", to_keep)
            with waiting("Finishing the model"):
                model = facets.finish(state, data, options)
            model = folder.save_model(model, history)
        else:
            model = load_model(folder.path)

        shown = [name for name in shown if name in model.entities]
        tables = [facet_run.words_table(model), facet_run.neighbours_table(model, shown)]
        run_data = facet_run.RunData(entities, source, data, unseen)
        score_tables, metrics = facet_run.score_run(model, run_data, config, options, folder)
        tables += score_tables
        metrics |= {
            "coverage": data.coverage,
            "converged": model.converged,
            "trained_by": trained_by,
        }

        report = None
        if is_alone:
            counts, words = cached_word_counts(
                dataclasses.replace(entities, tokenizer=data.tokenizer), source
            )
            entities = dataclasses.replace(entities, counts=counts, words=tuple(words or ()))
            report = functools.partial(write_report, entities=entities)
        folder.publish(model, tables, report, **metrics)
    if is_alone:
        print("", *tables, sep="\n\n")
    warn_if_stalled(folder.history or (), config.to_dict())
    return model


def _check(config: ConfigDict) -> None:
    from experiments.data import facet_inputs
    from experiments.scoring import facet_run

    if not config.get("start"):  # Otherwise some settings are still to come from it.
        facet_run.check_settings(facet_inputs.resolved(config))


def main() -> None:
    cli.main(run, "configs/wiki.py", SETTINGS, run_cell=run_cell, check=_check)


if __name__ == "__main__":
    main()
