"""The paper's study of Locations, whose files you supply. docs/data.md gives their layout.

python -m experiments.moe --config=configs/locations.py --config.data.path=FOLDER

The published terms are ids, which no word vector covers, so all are kept. With their tags in
terms.txt, --config.gate.drop_uncovered keeps only the words that GloVe has, as the paper does.
"""

from ml_collections import ConfigDict

from configs.facet_settings import LINEAR_METHODS, study_config


def get_config() -> ConfigDict:
    config = study_config("locations", LINEAR_METHODS)
    config.data.max_words = 0
    return config
