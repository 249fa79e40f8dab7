"""w2gm (Athiwaratkun & Wilson 2017) on text8, with the GM_KL paper's settings.

Its covariances are spherical, as in its authors' own run on text8.

python -m experiments.gmkl --config=configs/text8_w2gm.py
"""

import dataclasses

from ml_collections import ConfigDict

import mixtures
from configs.common.sense_settings import config_for


def get_config() -> ConfigDict:
    return config_for(dataclasses.replace(mixtures.PAPER, energy="w2gm", covariance="spherical"))
