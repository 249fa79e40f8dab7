"""From data to a model: the single starting fit, rounds of EM, and finishing."""
