"""The statistics of Portilla & Simoncelli (2000), within each of a set of windows as in Freeman & Simoncelli (2011)."""

import torch
from torch import Tensor

from factory.synthesis.parameters import Size
from factory.synthesis.pyramid import steerable
from factory.synthesis.pyramid.pooling import Moments, Pooling
from factory.synthesis.pyramid.setting import Pyramidal
from factory.synthesis.pyramid.windows import Window

Statistics = dict[tuple[str, int], Moments]  # by kind of map, and level


class PooledStatistics:
    """`windows` holds one list for each level. Maps have the type and device of `like`."""

    def __init__(self, setting: Pyramidal, frame: Size, windows: list[list[Window]], like: Tensor) -> None:
        self.scales, self.orientations = setting.scales, setting.orientations
        self.levels = steerable.levels(frame, setting.scales, setting.orientations, like)
        self.poolings = [
            Pooling(some, level.grid, setting.neighborhood // 2)
            for some, level in zip(windows, self.levels, strict=True)
        ]

    def lowpass(self, level: int, spectrum: Tensor) -> Moments:
        """Of the partial reconstruction, given the spectrum on that level's grid."""
        return self.poolings[level].measure(self.levels[level].lowpass(spectrum)[:, None], lags=True, shape=True)

    def __call__(self, images: Tensor, highpass_lags: bool) -> Statistics:
        """Images on a coarser grid give the statistics of that level and the coarser ones."""
        first = [level.grid for level in self.levels].index(Size(*images.shape[2:]))
        found: Statistics = {}
        gray = images.view(len(images), *images.shape[2:])
        for index, spectrum in enumerate(steerable.spectra(gray, len(self.levels) - first), first):
            level, measure = self.levels[index], self.poolings[index].measure
            if index == 0:
                highpass = level.highpass(spectrum)
                found["pixels", 0] = measure(images, shape=True)
                found["highpass", 0] = measure(torch.stack([highpass, highpass.abs()], 1), lags=highpass_lags)
            found["lowpass", index] = self.lowpass(index, spectrum)
            if index < self.scales:
                magnitudes, phases = level.maps(spectrum)
                found["magnitudes", index] = measure(magnitudes, self.orientations, lags=True)
                found["phases", index] = measure(phases, self.orientations if level.has_parents else phases.shape[1])
            else:
                residual = level.lowpass(spectrum, passes=1)[:, None]
                found["residual", index] = measure((residual - residual.mean((2, 3), keepdim=True)).abs())
        return found
