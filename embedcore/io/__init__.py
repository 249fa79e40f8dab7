"""Readers of users' files, which both libraries export. docs/data.md lists the formats.

The readers take paths and plain arguments, and never print, download or cache. They all open
their files through `files.py`, which is the place to begin.
"""

from embedcore.io.benchmarks import Pairs, read_pairs
from embedcore.io.corpora import documents, read_corpus
from embedcore.io.entities import Entities
from embedcore.io.entity_files import read_entities
from embedcore.io.vectors import load_word_vectors

__all__ = [
    "Entities",
    "Pairs",
    "documents",
    "load_word_vectors",
    "read_corpus",
    "read_entities",
    "read_pairs",
]
