"""The data that the commands read: named data sets, downloads and the cache.

These wrap the readers of `embedcore.io`. `sources.py` decides which data a run uses, and
`corpora.py` and `entities.py` load it.
"""
