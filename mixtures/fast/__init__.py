"""The kernel: a fast form of the loss, which tests compare with the plain equations.

Begin with `window.py`. To learn what is computed, read `mixtures/gm_kl.py` instead.
"""
