import numpy as np
import pytest

import mixtures


@pytest.fixture(scope="session")
def planted_senses(awkward_names):
    """The word rock has a music sense and a stone sense. The other words' components coincide."""
    random = np.random.default_rng(0)
    words = ("rock", *(f"{topic}{n}" for topic in ["music", "stone"] for n in range(10)))
    words += awkward_names
    topics = np.array([[0, 1], *[[0, 0]] * 10, *[[1, 1]] * 10, *[[2, 2]] * len(awkward_names)])
    # Each word is further from its topic than the one before, so that no two neighbours tie.
    distances = np.append(0, 0.4 + 0.15 * (np.arange(len(words) - 1) % 10))
    offsets = random.normal(size=(len(words), 3)) * [3, 1, 1]
    offsets *= (distances / np.linalg.norm(offsets, axis=1))[:, None]
    means = 2 * np.eye(6)[topics] + 0.01 * random.normal(size=(len(words), 2, 6))
    means[..., 3:] += offsets[:, None]
    logits = np.tile([0.0, 0.8], (len(words), 1))
    log_variances = random.uniform(-4, -1.5, (len(words), 1, 6)).repeat(2, axis=1)
    params = mixtures.Mixture(*(each.astype(np.float32) for each in (logits, means, log_variances)))
    return mixtures.Model(words, np.arange(len(words), 0, -1) * 50, params)
