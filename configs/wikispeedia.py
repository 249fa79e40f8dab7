"""The study of Wikispeedia's 15 subjects: five classifiers and three seeds.

python -m experiments.moe --config=configs/wikispeedia.py
"""

from ml_collections import ConfigDict

from configs.common.facet_settings import study_config


def get_config() -> ConfigDict:
    config = study_config("wikispeedia", ["GloVe", "LSA", "LSA blocks"])
    config.evaluation.min_members = 0
    return config
