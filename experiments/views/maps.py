"""The released names of what `facets.maps` and `embedcore.colours` hold."""

from embedcore.colours import GREY, PALETTE, SIMILARITY_COLOURS
from facets.maps import colouring, layout, spaces

__all__ = ["GREY", "PALETTE", "SIMILARITY_COLOURS", "colouring", "layout", "spaces"]
