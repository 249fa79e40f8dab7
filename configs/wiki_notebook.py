"""MoE-GloVe as the authors' notebook trains it, which differs from their paper's text.

python -m experiments.moe --config=configs/wiki_notebook.py --config.data.name=buildings
"""

from ml_collections import ConfigDict

from configs.common.facet_settings import config_for
from facets import Options


def get_config() -> ConfigDict:
    return config_for(Options.notebook())
