"""The code that `facets` and `mixtures` share. It is private: its names may change in any release.

Text:      `tokenizer`, `markup`, `languages`, `corpus`
Inputs:    `io` reads users' files, `cells` parses single values, and `errors` refuses bad input.
Numerics:  `arrays` (NumPy), `device_arrays` (JAX), `sparse_adagrad`
Storage:   `archive`, `lock`, `provenance`, `fingerprints`, `legacy`
Output:    `progress`, `plotting`
"""

__all__: list[str] = []

__version__ = "0.3.0"
