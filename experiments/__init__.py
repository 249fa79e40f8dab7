"""The commands. Begin with `moe.py`, which trains facets, or `gmkl.py`, which trains senses."""
