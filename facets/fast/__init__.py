"""Fast forms of plain equations. Each says which it stands for, and is tested against it."""
