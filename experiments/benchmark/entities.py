"""Measurements of the facets trainer and of implicit's ALS."""

import jax
import joblib
from ml_collections import ConfigDict
from scipy import sparse

import facets
from configs.wiki import get_config
from experiments.benchmark import generated
from experiments.benchmark.isolation import Figures, best_of, timed
from experiments.benchmark.words import data_setting
from experiments.data.entities import load_entities
from experiments.facet_study.inputs import build_data


def _config(data: str) -> ConfigDict:
    config = get_config()
    config.data[data_setting(data)] = data
    return config


def read(data: str) -> facets.Entities:
    settings = _config(data).data
    return load_entities(settings, settings.default)[0]


def _load(data: str) -> facets.Data:
    config = _config(data)
    return build_data(*load_entities(config.data, config.data.default), config)


def fit_twice(data: facets.Data, options: facets.Options) -> Figures:
    first, _ = timed(lambda: facets.fit(jax.random.key(0), data, options))
    seconds, model = timed(lambda: facets.fit(jax.random.key(0), data, options))
    # At the least, each epoch reads a word's row and an entity's row for each cell.
    traffic = options.epochs * data.counts.nnz * 2 * 4 * options.total_dim
    return {
        "cells": data.counts.nnz,
        "s": seconds,
        "compile s": max(0, first - seconds),
        "bytes": traffic / seconds,
        "query s": best_of(5, lambda: model.most_similar(model.entities[0], 0)),
    }


def moe_fit(data: str) -> Figures:
    return fit_twice(_load(data), facets.Options())


def implicit_fit(data: str) -> Figures:
    """100 factors and 15 iterations on the CPU, on one thread a core as its manual advises."""
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    counts = sparse.csr_matrix(_load(data).counts)

    def fit() -> None:
        als = AlternatingLeastSquares(100, iterations=15, num_threads=joblib.cpu_count())
        als.fit(counts, show_progress=False)

    with threadpool_limits(1, "blas"):
        return {"cells": counts.nnz, "s": timed(fit)[0]}


def generated_fit(entities: int, words: int, cells: int) -> Figures:
    """One fit, compilation included, and a query of its model."""
    data = facets.Data.from_counts(generated.counts(entities, words, cells))
    seconds, model = timed(lambda: facets.fit(jax.random.key(0), data))
    return {"s": seconds, "query s": best_of(5, lambda: model.most_similar("0", 0))}
