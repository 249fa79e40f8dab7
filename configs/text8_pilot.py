"""GM_KL, quick enough to try an idea: the paper's model and loss, from smaller initial means.

python -m experiments.gmkl --config=configs/text8_pilot.py
"""

from ml_collections import ConfigDict

from configs import text8_paper


def get_config() -> ConfigDict:
    config = text8_paper.get_config()
    # With spherical covariances, an energy of your own is still a matrix product.
    config.model.covariance = "spherical"
    # The paper's initial means are so far apart that its small steps need 10 epochs to move them.
    # These values were tuned on MEN and MT-771.
    config.train.update(epochs=2, initial_scale=0.3, learning_rate=0.2, decay=True)
    config.train.least_kept = 0.25  # A small corpus would otherwise be subsampled to nothing.
    return config
