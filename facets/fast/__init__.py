"""Fast forms of plain computations. Each names what it stands for, and is tested against that."""
