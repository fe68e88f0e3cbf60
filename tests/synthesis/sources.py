"""Source pictures that several files of tests use. All but the cup have 8 bits."""

import numpy as np
from skimage import data

from harness.studies import texture

GRAVEL = data.gravel()[:64, :64]
SATURATED = (2.5 * (GRAVEL - GRAVEL.mean()) + 128).clip(0, 255).astype(np.uint8)
TWO_TONE = np.where(texture(0, (64, 64)) > 128, 200, 30).astype(np.uint8)
# Gaussian noise with the mean and SD of any of these would clip.
HIGH_CONTRAST = {
    "two tones": np.where(texture(0, (128, 128)) > 128, 255, 0).astype(np.uint8),
    "print": np.where(data.page()[40:168, 200:328] > 130, 255, 0).astype(np.uint8),
    "dark": (255 * (data.gravel()[:128, :128] / 255) ** 4).astype(np.uint8),
}


def _cup():
    """An RGBA picture that is opaque within an ellipse around the cup."""
    y, x = np.mgrid[:400, :600]
    is_inside = np.hypot((x - 279) / 202, (y - 205) / 185) < 1
    return np.dstack([data.coffee() / 255, is_inside])


CUP = _cup()
