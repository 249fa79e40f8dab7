"""GM_KL on text8, with our default method.

python -m experiments.gmkl
python -m experiments.gmkl --config.data.path=corpus.txt
"""

from ml_collections import ConfigDict

import mixtures
from configs.common.sense_settings import config_for


def get_config() -> ConfigDict:
    return config_for(mixtures.Options())
