"""The demo: sections of Wikipedia articles, with a facet for their place and one for their topic.

python -m experiments.moe --config=configs/demo.py
"""

from ml_collections import ConfigDict

from configs.common.facet_settings import config_for
from facets import Options

_SEEDS = {
    "place": "alabama alaska albania algeria andorra angola aruba azerbaijan afghanistan",
    "topic": "climate economy population war election religion school football",
}


def get_config() -> ConfigDict:
    config = config_for(Options(seeds=_SEEDS), "sample")
    config.gate.vectors = "corpus"  # So that it needs no network.
    config.evaluation.entities = ("Angola: Economy", "Alaska: Geography", "Albania: Demographics")
    return config
