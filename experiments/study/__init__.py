"""The old name of `experiments.facet_study`."""
