"""Speed and memory, of our trainers and of their peers, on whatever devices there are."""

from experiments.benchmark.command import main

__all__ = ["main"]
