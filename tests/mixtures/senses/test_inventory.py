import jax
import numpy as np
from scipy.special import log_softmax

from mixtures import Mixture, kl_bounds
from mixtures.senses.inventory import pad_components


def test_spare_components_change_no_divergence(random_mixture):
    f = random_mixture(2, 3)
    f = f._replace(logits=log_softmax(f.logits))
    g = random_mixture(2, 3)
    padded = Mixture(*(field[0] for field in pad_components(f, np.array([2]), 5)))
    bounds = jax.jit(kl_bounds)
    np.testing.assert_allclose(bounds(padded, g), bounds(f, g), rtol=1e-5)
