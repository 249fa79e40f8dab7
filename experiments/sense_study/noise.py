"""How far a score might move with another sample of as many items."""

from collections.abc import Sequence

import numpy as np


def correlation_noise(score: float, pairs: int) -> float:
    """Two standard errors of a correlation × 100, by Fisher's approximation."""
    return 200 * (1 - (score / 100) ** 2) / np.sqrt(pairs - 3) if pairs > 3 else np.nan


def share_noise(score: float, items: int) -> float:
    """Two standard errors of a percentage: the most for any mean of scores from 0 to 100.

    Four items are added at 50 (Agresti & Coull 1998), or else a perfect score would have none.
    """
    share = (items * np.clip(score / 100, 0, 1) + 2) / (items + 4)
    return float(200 * np.sqrt(share * (1 - share) / (items + 4)))


def noise_of_mean(noises: Sequence[float]) -> float:
    return float(np.linalg.norm(noises)) / len(noises)
