"""The peer of `experiments.moe`. Run it by its path, so that it imports nothing of facetmix."""

import sys

import numpy as np
import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer


def lsa(texts: pd.Series) -> np.ndarray:
    return TruncatedSVD(100).fit_transform(TfidfVectorizer().fit_transform(texts))


if __name__ == "__main__":
    np.save(sys.argv[2], lsa(pd.read_json(sys.argv[1], lines=True).text))
