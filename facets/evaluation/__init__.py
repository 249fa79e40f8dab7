"""Scores anyone's entity embedding: by five classifiers, by induction and by switch accuracy.

>>> import numpy as np
>>> rng = np.random.default_rng(0)
>>> vectors = rng.normal(size=(300, 4))
>>> task = make_task(["east" if x > 0 else "west" for x in vectors[:, 0]])
>>> bool(classify(Embedding.from_vectors(vectors), task)["SVM"].test.mean() > 0.9)
True
"""

from facets.evaluation.classifiers import F1
from facets.evaluation.scores import CLASSIFIERS, Embedding, classify, induction_precision
from facets.evaluation.switching import (
    Triples,
    best_pair,
    make_triples,
    preference,
    switch_accuracy,
)
from facets.evaluation.tasks import Task, make_task

__all__ = [
    "CLASSIFIERS",
    "F1",
    "Embedding",
    "Task",
    "Triples",
    "best_pair",
    "classify",
    "induction_precision",
    "make_task",
    "make_triples",
    "preference",
    "switch_accuracy",
]
