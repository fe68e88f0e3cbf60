"""What a stimulus should keep of its original, and what it should leave alone. Images are (height, width) in 0..1."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from factory.synthesis.settings.base import BACKGROUND

Gray = NDArray[np.floating]
_RING_EDGES = 0, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2  # cycles a pixel
BAND_EDGES = (1, 4, 8, 16, 32, 96)  # cycles across the image


def _contrast(image: Gray) -> Gray:
    return 255 * image - BACKGROUND


def _local_contrast(image: Gray) -> Gray:
    return np.sqrt(ndimage.gaussian_filter(_contrast(image) ** 2, len(image) / 16, mode="constant"))


def coarse_form(image: Gray, original: Gray) -> float:
    """The correlation between their maps of local RMS contrast, pooled by a Gaussian of a sixteenth of the side."""
    return float(np.corrcoef(_local_contrast(image).ravel(), _local_contrast(original).ravel())[0, 1])


def unrest(image: Gray, original: Gray) -> tuple[float, float]:
    """Gray levels by which it strays beyond a tenth of the side from the object: the RMS and the 99.5th percentile."""
    is_background = np.abs(_contrast(original)) <= 1
    is_far = ndimage.distance_transform_edt(is_background) > len(image) / 10
    if not is_far.any():
        return np.nan, np.nan
    deviations = np.abs(_contrast(image)[is_far])
    return float(np.sqrt(np.mean(deviations**2))), float(np.percentile(deviations, 99.5))


def band_shares(image: Gray) -> Gray:
    """The share of the energy between each two `BAND_EDGES`."""
    cycles = np.fft.fftfreq(len(image), 1 / len(image))
    energy = np.histogram(np.hypot(cycles[:, None], cycles), BAND_EDGES, weights=np.abs(np.fft.fft2(image)) ** 2)[0]
    return energy / energy.sum()


def psnr(image: Gray, original: Gray) -> float:
    """In dB, within the object."""
    is_object = np.abs(_contrast(original)) > 0.01
    return float(-10 * np.log10(np.mean((image - original)[is_object] ** 2)))


def ring_powers(image: Gray) -> NDArray[np.float64]:
    """Mean power in each ring, beyond the last, and in the corners, where a one-pixel checkerboard would show."""
    power = np.abs(np.fft.fft2(image - image.mean(), norm="ortho")) ** 2
    fy, fx = np.abs(np.meshgrid(*map(np.fft.fftfreq, image.shape), indexing="ij"))
    ring = np.digitize(np.hypot(fy, fx), _RING_EDGES, right=True)
    rings = [ring == index + 1 for index in range(len(_RING_EDGES))]
    corners = (fy > 3 / 8) & (fx > 3 / 8)
    return np.array([power[area].mean() for area in (*rings, corners)])
