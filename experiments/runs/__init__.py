"""What surrounds training in both commands. A *run* is one training, kept in its *workdir*.

Starting:  `cli` parses the command line, `sweeps` repeats it, and `devices` starts JAX.
Training:  `training` is the loop, and `checkpoints` stores its state.
Workdirs:  `workdir` decides whether to train, resume or refuse. `run_settings` compares two runs,
           and `run_files` tells a run's files from a user's.
Output:    `console` shows errors and waits, and `tables` formats results.
"""
