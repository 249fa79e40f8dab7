"""Benchmarks, baselines and tables for word distributions."""

__all__: list[str] = []
