"""The usual script for LSA, beside which the benchmark times `experiments.moe`.

python experiments/lsa_script.py TABLE.jsonl VECTORS.npy

The benchmark runs it by its path, so that its time includes no import of facetmix.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer


def lsa(texts: pd.Series) -> np.ndarray:
    return TruncatedSVD(100).fit_transform(TfidfVectorizer().fit_transform(texts))


if __name__ == "__main__":
    table_file, vectors_file = sys.argv[1:]
    np.save(vectors_file, lsa(pd.read_json(table_file, lines=True).text))
