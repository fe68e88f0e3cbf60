"""The soft round window of `pick --aperture`."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

FLAT_SHARE = 0.6  # of the radius, as in the published texforms of Long and Konkle (2017)


@lru_cache(4)
def aperture(height: int, width: int) -> NDArray[np.float64]:
    """A window that is 1 in the middle, and falls along a raised cosine to 0 at the largest circle that fits."""
    y = np.arange(height)[:, None] - (height - 1) / 2
    x = np.arange(width) - (width - 1) / 2
    radius = min(height, width) / 2
    distance = np.hypot(y, x) / radius
    into_edge = ((distance - FLAT_SHARE) / (1 - FLAT_SHARE)).clip(0, 1)
    return 0.5 + 0.5 * np.cos(np.pi * into_edge)
