"""The paper's study of Place types, whose files you supply. docs/data.md gives their layout.

python -m experiments.moe --config=configs/place_types.py --config.data.path=FOLDER
"""

from ml_collections import ConfigDict

from configs.common.facet_settings import study_config


def get_config() -> ConfigDict:
    return study_config("place_types")
