"""Each algorithm is a module, with the same parts. `facets.fitting` chooses one by the options.

State, Batch   pytrees of what is learned, and of the data on the devices
init, prepare  make them
PHASES, phase  the pure functions that each kind of epoch applies, and the kind of an epoch
objective      the scalar that its rounds lower
finish         the parts of a Model
"""
