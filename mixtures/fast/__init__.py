"""Fast forms of the energies and losses, each tested against the plain one."""
