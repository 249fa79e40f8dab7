"""From a few examples to the category that they share."""

import numpy as np

_LEAST_AGREEMENT = 0.02


def induction_query(examples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A unit query [K, d] for examples [n, K, d], and each facet's share of it [K].

    The query is the examples' mean, with each facet weighted by the root of their agreement in
    it: their mean dot product with one another, over their mean squared length.
    """
    total, squares = examples.sum(axis=0), np.sum(examples**2, axis=(0, 2))
    between = (np.sum(total**2, axis=1) - squares) / max(len(examples) - 1, 1)
    agreement = np.maximum(between / np.maximum(squares, 1e-30), _LEAST_AGREEMENT)
    query = total * np.sqrt(agreement)[:, None]
    query /= max(np.linalg.norm(query), 1e-30)
    return query, np.sum(query**2, axis=1)
