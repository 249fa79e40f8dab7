import jax
import numpy as np

from mixtures import Mixture, MixtureEmbed, Model

KEY = jax.random.key(0)


def test_a_model_starts_a_layer(random_mixture):
    model = Model(tuple("abc"), np.array([9, 8, 7]), random_mixture(2, 3, words=(3,)))
    layer = MixtureEmbed.from_model(model)
    ids = np.array([model.index("b")])
    found = layer.apply(layer.init(KEY, ids), ids)
    np.testing.assert_equal(Mixture(*(np.asarray(field[0]) for field in found)), model.mixture("b"))
