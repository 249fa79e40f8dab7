"""The algorithms behind a trained model's methods. They use NumPy, so a query needs no JAX.

vocabulary     counts a new text in the model's words
fold_in        turns those counts into vectors in the learned facets
given_columns  turns a column of numbers, dates or classes into vectors in a given facet
similarity     ranks entities by their cosines in one facet or in several
explain        finds the words behind an answer
"""
