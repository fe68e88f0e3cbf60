"""Gives each image the set's average histogram, or its average spectrum. `luminance.py` then sets the mean and SD."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from factory.sets.equating import histograms, spectra
from factory.sets.equating.luminance import Gray
from factory.sets.treatment import Treatment

_ALTERNATIONS = 12  # between matching the spectrum and matching the histogram


class SetAverage:
    """A set's average histogram and perhaps its average spectrum. Images are light, from 0 to 1.

    `grays` is read once and not kept, so that a set need not fit in memory.
    """

    def __init__(self, grays: Iterable[Gray], treatment: Treatment, *, has_objects: bool) -> None:
        self._display = treatment.display
        self._equates_histograms = treatment.equates_histograms
        self._has_objects = has_objects
        self._spectrum = spectra.AverageSpectrum() if treatment.equates_spectra else None

        sum_of_histograms = np.zeros(histograms.N_LEVELS)
        count = 0
        for gray in grays:
            sum_of_histograms += histograms.histogram(self._display.levels_for(gray))
            count += 1
            if self._spectrum:
                self._spectrum.add(gray)
        histogram = sum_of_histograms / count
        self._sorted_pixels = cache(lambda n_pixels: histograms.sorted_pixels(histogram, n_pixels))

    def impose_on(self, gray: Gray) -> Gray:
        if not self._spectrum:
            return self._with_histogram(gray)
        rings = self._spectrum.rings_for(gray.shape)
        if self._has_objects or not self._equates_histograms:
            # The filter leaves faint ripples on a background, which matching the histogram would turn into blotches.
            return spectra.with_rings(gray, rings)
        # Matching the spectrum and matching the histogram each undo some of the other, so they take turns.
        for _ in range(_ALTERNATIONS):
            gray = spectra.with_rings(gray, rings)
            gray = self._with_histogram(gray)
        return gray

    def _with_histogram(self, gray: Gray) -> Gray:
        levels = self._display.levels_for(gray)
        levels = histograms.with_histogram(levels, self._sorted_pixels(gray.size), has_background=self._has_objects)
        return self._display.light_of(levels)
