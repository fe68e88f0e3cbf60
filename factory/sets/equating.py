"""The set's average histogram and spectrum, and how an image gets them. `luminance` then sets its mean and SD."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from factory.sets import histograms, spectra
from factory.sets.display import Display
from factory.sets.luminance import Gray

_TURNS = 12


class Shaper:
    """It reads each image once for the averages, so that a set need not fit in memory. Images are light."""

    def __init__(self, kind: str, display: Display, grays: Iterable[Gray], has_objects: bool) -> None:
        self._display = display
        self._has_objects = has_objects
        self._spectrum = spectra.AverageSpectrum() if kind == "spectrum" else None
        total, count = np.zeros(1), 0
        for gray in grays:
            total = total + histograms.histogram(display.levels_for(gray))
            count += 1
            if self._spectrum:
                self._spectrum.add(gray.shape, spectra.rings(gray))
        self._sorted_pixels = cache(lambda size: histograms.sorted_pixels(total / count, size))

    def __call__(self, gray: Gray) -> Gray:
        if not self._spectrum:
            return self._with_histogram(gray)
        wanted = self._spectrum.rings_for(gray.shape)
        if self._has_objects:
            # The filter leaves faint ripples on a background, which a histogram would turn into blotches.
            return spectra.with_rings(gray, wanted)
        # The spectrum and the histogram undo each other, so they take turns.
        for _ in range(_TURNS):
            gray = self._with_histogram(spectra.with_rings(gray, wanted))
        return gray

    def _with_histogram(self, gray: Gray) -> Gray:
        levels = self._display.levels_for(gray)
        levels = histograms.with_histogram(levels, self._sorted_pixels(gray.size), self._has_objects)
        return self._display.light_of(levels)
