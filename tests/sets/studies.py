"""The pictures and labels of the studies that several tests of sets share."""

import numpy as np
from scipy import ndimage

# A spreadsheet, a browser or a plot would each take some of this for code.
HOSTILE_LABEL = "=1+1 <img src=x onerror=document.title='hit'> $\\frac$ \"q\""
KINDS_BY_SOURCE = {"a/cat.png": "animal", "b/cat.png": "animal", "b/Dog é.png": "animal", "-it's.png": HOSTILE_LABEL}


def distinct_texture(index):
    """Each index gives a picture of 64 px with its own mean, contrast, skew and spectrum."""
    noise = np.random.default_rng(index).normal(size=(64, 64))
    blurred = ndimage.gaussian_filter(noise, 0.6 + 0.4 * index)
    skewed = np.exp(0.1 * (1 + index) * blurred / blurred.std())
    mean = 70 + 20 * index
    sd = 8 + 3 * index
    return (mean + sd * (skewed - skewed.mean()) / skewed.std()).clip(0, 255).astype(np.uint8)
