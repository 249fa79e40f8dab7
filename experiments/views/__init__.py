"""Seeing and sharing a trained model: the report, plots for notebooks, and exports."""
