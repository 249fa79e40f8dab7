"""The data that the commands read: named data sets, downloads and the cache.

These modules wrap the readers of `embedcore.io`. `sources.py` decides which data a run uses, and
`corpora.py` or `entities.py` loads it. `facet_inputs.py` turns entities into a fit's `facets.Data`.
"""
