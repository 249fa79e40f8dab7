"""How well a model's vectors for whole texts tell their topics."""

import collections
from collections.abc import Sequence

import numpy as np

from embedcore.errors import require
from mixtures.model import Model

_FOLDS = 5
_LEAST_TEXTS = 20  # Of a class.
_REGULARISATION = 30.0  # scikit-learn's C, which suits vectors of length 1.


def topic_accuracy(model: Model, texts: Sequence[str], labels: Sequence[str]) -> float:
    """The % that logistic regression on `model.encode(texts)` gets right, over five folds.

    Args:
        model: Any Model. With plain vectors, `encode` is their weighted average.
        texts: The documents.
        labels: One class for each. Classes of under 20 texts are left out.
    """
    return 100 * float(topics_right(model, texts, labels)[1].mean())


def topics_right(
    model: Model, texts: Sequence[str], labels: Sequence[str]
) -> tuple[list[int], np.ndarray]:
    """The rows that `topic_accuracy` scores, and whether each is right."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    sizes = collections.Counter(labels)
    kept = [row for row, label in enumerate(labels) if sizes[label] >= _LEAST_TEXTS]
    classes = np.array(labels)[kept]
    require(len(set(classes)) > 1, f"The labels need two classes of {_LEAST_TEXTS} texts or more.")
    vectors = model.encode([texts[row] for row in kept])
    classifier = LogisticRegression(C=_REGULARISATION, max_iter=1000)
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    return kept, cross_val_predict(classifier, vectors, classes, cv=folds) == classes
