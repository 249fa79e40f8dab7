"""From one Gaussian a word to its senses, and from a text to the sense of each word."""
