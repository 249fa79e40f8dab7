"""Reuters-21578 with a place facet and a topic facet, each grown from ten words.

python -m experiments.moe --config=configs/reuters_seeded.py --config.data.path=FILE
"""

from ml_collections import ConfigDict

from configs import reuters


def get_config() -> ConfigDict:
    config = reuters.get_config()
    config.model.seeds = (
        "place: japan canada brazil france germany london tokyo british china australia",
        "topic: wheat oil gold sugar earnings merger dividend tariffs shipping currency",
    )
    config.evaluation.update(baselines=("LSA",), classifiers=())
    return config
