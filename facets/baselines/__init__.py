"""The embeddings that facets are compared with."""

from facets.baselines.incremental import incremental_facets
from facets.baselines.spaces import glove, lsa, mds

__all__ = ["glove", "incremental_facets", "lsa", "mds"]
