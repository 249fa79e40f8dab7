"""The paper's study of Wikipedia, from a MediaWiki dump and a Wikidata dump that you supply.

python -m experiments.moe --config=configs/wikipedia.py --config.data.path=DUMP \\
    --config.data.labels=WIKIDATA
"""

from ml_collections import ConfigDict

from configs.common.facet_settings import LINEAR_METHODS, study_config


def get_config() -> ConfigDict:
    config = study_config("wikipedia", LINEAR_METHODS)
    config.data.update(min_count=10, max_words=0)
    return config
