"""Scores of any model."""
