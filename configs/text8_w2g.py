"""w2g (Vilnis & McCallum 2014) on text8, with the GM_KL paper's settings.

python -m experiments.gmkl --config=configs/text8_w2g.py
"""

import dataclasses

from ml_collections import ConfigDict

import mixtures
from configs.common.sense_settings import config_for


def get_config() -> ConfigDict:
    return config_for(dataclasses.replace(mixtures.PAPER, energy="w2g", components=1))
