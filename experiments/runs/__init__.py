"""What surrounds training: the command line, devices, the workdir and its checkpoints."""
