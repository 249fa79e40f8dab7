"""The GM_KL paper's comparison of w2g, w2gm and GM_KL on text8, with its settings.

python -m experiments.gmkl_study
"""

from ml_collections import ConfigDict

import mixtures
from configs.sense_settings import config_for


def get_config() -> ConfigDict:
    config = config_for(mixtures.PAPER)
    config.study = {"methods": ("w2g", "w2gm", "GM_KL")}
    return config
