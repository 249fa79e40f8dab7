"""Facets of Wikipedia articles, with our default method.

python -m experiments.moe --config=configs/wiki.py
python -m experiments.moe --config.data.path=enwiki-latest-pages-articles.xml.bz2
"""

from ml_collections import ConfigDict

import facets
from configs.common.facet_settings import config_for


def get_config() -> ConfigDict:
    return config_for(facets.Options())
