"""GM_KL, quick enough to try an idea: the paper's model and loss, with larger and fewer steps.

python -m experiments.gmkl --config=configs/text8_pilot.py
"""

from ml_collections import ConfigDict

from configs import text8_paper


def get_config() -> ConfigDict:
    config = text8_paper.get_config()
    # With spherical covariances, an energy of your own is still a matrix product.
    config.model.covariance = "spherical"
    # The paper's accumulator makes steps so small that they need 500M pairs to add up.
    config.train.update(epochs=2, initial_accumulator=1.0, decay=True)
    config.train.least_kept = 0.25  # A small corpus would otherwise be subsampled to nothing.
    return config
