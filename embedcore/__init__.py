"""What `facets` and `mixtures` both need. Private: its names may change in any release."""

__all__: list[str] = []

__version__ = "0.2.0"
