"""Gives images one rotational average of their Fourier amplitudes, as SHINE does (Willenbockel et al. 2010).

Ring n holds the frequencies that are nearest to n cycles along the image's longer side. Ring 0 is the mean.
"""

from collections import Counter
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from factory.sets.equating.luminance import Gray

Rings = NDArray[np.float64]  # the mean amplitude in each ring


@lru_cache(4)
def _ring_numbers(height: int, width: int) -> NDArray[np.intp]:
    cycles_per_pixel = np.hypot(fft.fftfreq(height)[:, None], fft.fftfreq(width))
    return np.rint(max(height, width) * cycles_per_pixel).astype(np.intp)


def _ring_means(amplitudes: Gray) -> Rings:
    numbers = _ring_numbers(*amplitudes.shape).ravel()
    sums = np.bincount(numbers, weights=amplitudes.ravel())
    counts = np.bincount(numbers)
    return sums / counts.clip(min=1)


def rings_of(gray: Gray) -> Rings:
    return _ring_means(np.abs(fft.fft2(gray, norm="ortho")))


def with_rings(gray: Gray, target: Rings) -> Gray:
    """Scales each ring of an image's spectrum to the target's amplitude. The phases and the mean stay."""
    spectrum = fft.fft2(gray, norm="ortho")
    gains = target / _ring_means(np.abs(spectrum)).clip(min=1e-9)
    gains[0] = 1
    filtered = spectrum * gains[_ring_numbers(*gray.shape)]
    return fft.ifft2(filtered, norm="ortho").real


class AverageSpectrum:
    """The average rings of many images. Images of different sizes are compared at equal cycles per pixel."""

    def __init__(self) -> None:
        self._sums_by_shape: dict[tuple[int, ...], Rings] = {}
        self._counts_by_shape: Counter[tuple[int, ...]] = Counter()

    def add(self, gray: Gray) -> None:
        self._sums_by_shape[gray.shape] = self._sums_by_shape.get(gray.shape, 0) + rings_of(gray)
        self._counts_by_shape[gray.shape] += 1

    def rings_for(self, shape: tuple[int, ...]) -> Rings:
        """The average, at the rings of one of the shapes that were added."""
        frequencies = np.arange(len(self._sums_by_shape[shape])) / max(shape)
        total = np.zeros(len(frequencies))
        for other_shape, sums in self._sums_by_shape.items():
            other_frequencies = np.arange(len(sums)) / max(other_shape)
            # Ring 0 is left out, as the mean says nothing about the frequencies next to it.
            total += np.interp(frequencies, other_frequencies[1:], sums[1:])
        return total / self._counts_by_shape.total()
