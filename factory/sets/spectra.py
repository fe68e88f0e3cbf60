"""Gives images one rotational average of their Fourier amplitudes, as SHINE does (Willenbockel et al. 2010).

Ring n holds the frequencies that are nearest to n cycles along the image's longer side. Ring 0 is the mean.
"""

from collections import Counter
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from factory.sets.luminance import Gray

Rings = NDArray[np.float64]  # the mean amplitude in each


@lru_cache(4)
def _ring_numbers(height: int, width: int) -> NDArray[np.intp]:
    cycles_per_pixel = np.hypot(fft.fftfreq(height)[:, None], fft.fftfreq(width))
    return np.rint(max(height, width) * cycles_per_pixel).astype(np.intp)


def _ring_means(amplitudes: Gray) -> Rings:
    numbers = _ring_numbers(*amplitudes.shape).ravel()
    return np.bincount(numbers, amplitudes.ravel()) / np.bincount(numbers).clip(1)


def rings(gray: Gray) -> Rings:
    return _ring_means(np.abs(fft.fft2(gray, norm="ortho")))


def with_rings(gray: Gray, wanted: Rings) -> Gray:
    """The phases stay, and so does the mean."""
    spectrum = fft.fft2(gray, norm="ortho")
    gains = wanted / _ring_means(np.abs(spectrum)).clip(1e-9)
    gains[0] = 1
    return fft.ifft2(spectrum * gains[_ring_numbers(*gray.shape)], norm="ortho").real


class AverageSpectrum:
    """Images of different sizes are compared at equal cycles a pixel."""

    def __init__(self) -> None:
        self._sums: dict[tuple[int, ...], Rings] = {}
        self._counts: Counter[tuple[int, ...]] = Counter()

    def add(self, shape: tuple[int, ...], amplitudes: Rings) -> None:
        self._sums[shape] = self._sums.get(shape, 0) + amplitudes
        self._counts[shape] += 1

    def rings_for(self, shape: tuple[int, ...]) -> Rings:
        frequencies = np.arange(len(self._sums[shape])) / max(shape)
        total = np.zeros(len(frequencies))
        for other_shape, sums in self._sums.items():
            other_frequencies = np.arange(len(sums)) / max(other_shape)
            total += np.interp(frequencies, other_frequencies[1:], sums[1:])
        return total / self._counts.total()
