"""The released names of what `mixtures.ellipses` holds."""

from mixtures.ellipses import DEVIATIONS, NEIGHBOURS, Ellipse, ambiguous_words, sense_ellipses

__all__ = ["DEVIATIONS", "NEIGHBOURS", "Ellipse", "ambiguous_words", "sense_ellipses"]
