"""The study of Reuters-21578, from a table of name, text, topics and places that you supply.

python -m experiments.moe --config=configs/reuters.py --config.data.path=reuters21578.jsonl.gz
"""

from ml_collections import ConfigDict

from configs.common.facet_settings import study_config


def get_config() -> ConfigDict:
    config = study_config("reuters", ["GloVe", "LSA", "LSA blocks"])
    config.data.label_columns = ("topics", "places")
    config.evaluation.max_train_rows = 3000
    return config
