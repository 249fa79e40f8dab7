"""Facets of Wikipedia articles, with the paper's method and settings.

python -m experiments.moe --config=configs/wiki_paper.py
"""

from ml_collections import ConfigDict

import facets
from configs.common.facet_settings import config_for


def get_config() -> ConfigDict:
    # On Wikipedia, the paper also trains on cells whose count is zero.
    config = config_for(facets.Options.paper(zero_weight=1.0))
    config.data.update(min_count=10, max_words=0)
    config.gate.drop_uncovered = True
    return config
