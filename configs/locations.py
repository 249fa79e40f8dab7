"""The paper's study of Locations, whose files you supply. docs/data.md gives their layout.

python -m experiments.moe --config=configs/locations.py --config.data.path=FOLDER

As in the paper, only the words that GloVe has are kept. The published terms are ids, which GloVe
lacks. So unless terms.txt gives each id's tag, every term is kept.
"""

from ml_collections import ConfigDict

from configs.common.facet_settings import LINEAR_METHODS, study_config


def get_config() -> ConfigDict:
    config = study_config("locations", LINEAR_METHODS)
    config.data.max_words = 0
    config.gate.drop_uncovered = True
    return config
