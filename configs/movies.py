"""The paper's study of Movies, whose files you supply. docs/data.md gives their layout.

python -m experiments.moe --config=configs/movies.py --config.data.path=FOLDER
"""

from ml_collections import ConfigDict

from configs.common.facet_settings import study_config


def get_config() -> ConfigDict:
    config = study_config("movies")
    config.data.encoding = "cp1252"
    return config
