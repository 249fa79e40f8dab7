"""Fast forms of the equations in `facets.experts`, each tested against the plain one."""
