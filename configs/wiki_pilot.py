"""MoE-GloVe, small enough to try an idea: the paper's method on the start of each article.

python -m experiments.moe --config=configs/wiki_pilot.py
"""

from ml_collections import ConfigDict

from configs import wiki_paper


def get_config() -> ConfigDict:
    config = wiki_paper.get_config()
    config.data.first_words = 300
    return config
