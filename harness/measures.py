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


def coarse_form(image: Gray, original: Gray) -> float:
    """The correlation between their maps of local RMS contrast, pooled by a Gaussian of a sixteenth of the side."""
    maps = [ndimage.gaussian_filter(_contrast(one) ** 2, len(one) / 16, mode="constant") for one in (image, original)]
    return float(np.corrcoef(np.sqrt(maps).reshape(2, -1))[0, 1])


def unrest(image: Gray, original: Gray) -> tuple[float, float]:
    """Gray levels by which it strays beyond a tenth of the side from the object: the RMS and the 99.5th percentile."""
    far = ndimage.distance_transform_edt(np.abs(_contrast(original)) <= 1) > len(image) / 10
    strays = np.abs(_contrast(image)[far])
    return (float(np.sqrt(np.mean(strays**2))), float(np.percentile(strays, 99.5))) if far.any() else (np.nan, np.nan)


def band_shares(image: Gray) -> Gray:
    """The share of the energy between each two `BAND_EDGES`."""
    cycles = np.fft.fftfreq(len(image), 1 / len(image))
    energy = np.histogram(np.hypot(cycles[:, None], cycles), BAND_EDGES, weights=np.abs(np.fft.fft2(image)) ** 2)[0]
    return energy / energy.sum()


def psnr(image: Gray, original: Gray) -> float:
    """In dB, within the object."""
    return float(-10 * np.log10(np.mean((image - original)[np.abs(_contrast(original)) > 0.01] ** 2)))


def ring_powers(image: Gray) -> NDArray[np.float64]:
    """Mean power in each ring, beyond the last, and in the corners, where a one-pixel checkerboard would show."""
    power = np.abs(np.fft.fft2(image - image.mean(), norm="ortho")) ** 2
    fy, fx = np.abs(np.meshgrid(*map(np.fft.fftfreq, image.shape), indexing="ij"))
    ring = np.digitize(np.hypot(fy, fx), _RING_EDGES, right=True)
    areas = [ring == index + 1 for index in range(len(_RING_EDGES))] + [(fy > 3 / 8) & (fx > 3 / 8)]
    return np.array([power[area].mean() for area in areas])
