"""Training the words' Gaussians. `step.py` has the loop, and `loss.py` has what it lowers."""
