"""What `experiments.moe` does around a fit: its inputs, its summary and the paper's study."""
