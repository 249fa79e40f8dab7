"""What `experiments.moe` does around a fit: its settings, its inputs and the paper's study."""
