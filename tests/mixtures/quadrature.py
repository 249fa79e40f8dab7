"""An oracle for the closed forms: integrals over a grid in two dimensions."""

import numpy as np
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from mixtures import Gaussian

AXIS = np.linspace(-9, 9, 73)
GRID = np.stack(np.meshgrid(AXIS, AXIS), -1).reshape(-1, 2)
CELL = (AXIS[1] - AXIS[0]) ** 2


def log_density(f):
    if isinstance(f, Gaussian):
        return norm.logpdf(GRID, f.mean, np.exp(np.asarray(f.log_variance, float) / 2)).sum(-1)
    return logsumexp([log_density(c) for c in components(f)], 0, softmax(f.logits)[:, None])


def components(f):
    return [Gaussian(*pair) for pair in zip(f.means, f.log_variances, strict=True)]


def integrated_kl(f, g):
    return np.sum(np.exp(log_density(f)) * (log_density(f) - log_density(g))) * CELL


def integrated_product(f, g):
    return np.sum(np.exp(log_density(f) + log_density(g))) * CELL
