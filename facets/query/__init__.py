"""Asking a trained model: embedding new entities, and searching and explaining its own."""
