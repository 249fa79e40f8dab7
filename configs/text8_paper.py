"""GM_KL on text8, with the paper's method and settings.

python -m experiments.gmkl --config=configs/text8_paper.py
"""

from ml_collections import ConfigDict

import mixtures
from configs.common.sense_settings import config_for


def get_config() -> ConfigDict:
    return config_for(mixtures.PAPER)
