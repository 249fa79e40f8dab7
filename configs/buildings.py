"""The paper's study of Buildings: every method, five classifiers and three seeds.

python -m experiments.moe --config=configs/buildings.py
"""

from ml_collections import ConfigDict

from configs.common.facet_settings import study_config


def get_config() -> ConfigDict:
    return study_config("buildings")
