"""The statistics of Portilla & Simoncelli (2000), within each of a set of windows as in Freeman & Simoncelli (2011).

Maps of one kind are measured together, with a sheet for each level. That keeps a step to a few large operations.
In color, a single map becomes one for each component, and the components' bands count as further orientations.
"""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from factory.synthesis.pyramid import steerable
from factory.synthesis.pyramid.atlas import joined
from factory.synthesis.pyramid.components import Components
from factory.synthesis.pyramid.filter_bank import FilterBank
from factory.synthesis.pyramid.pooling import Moments, Pooling, box_side
from factory.synthesis.pyramid.windowed_grid import WindowedGrid
from factory.synthesis.pyramid.windows import Window
from factory.synthesis.settings.parameters import Size
from factory.synthesis.settings.pyramid import Pyramidal

Key = tuple[str, int]  # a kind of map, and its level
Statistics = dict[Key, Moments]
ByComponent = dict[Key, Tensor]  # each (batch, window or 1, component)


class Stacked(NamedTuple):
    """Sheets go from fine to coarse. An image on a coarser grid gives only the last ones of each."""

    singles: Moments  # of `single_maps`
    magnitudes: Moments  # of the bands and then of their parents, which are zero on the last sheet
    phases: Moments  # likewise, of the maps that hold phase
    coarsest: Moments  # one sheet: the last real bands, and in place of parents the low-pass residual and four shifts


def single_maps(scales: int, color: bool, first: int = 0) -> list[Key]:
    """A modulus is the absolute value of the high-pass map. So is the residual, of the low-pass one less its mean.

    The channels are red, green and blue. All other maps are of components.
    """
    finest = [] if first else [("channels", 0)] * color + [("pixels", 0), ("modulus", 0), ("highpass", 0)]
    return [*finest, *(("lowpass", level) for level in range(first, scales + 1)), ("residual", scales)]


def by_map(stacked: Stacked) -> Statistics:
    """Of a full-sized image."""
    scales, color = stacked.phases.mean.shape[1], stacked.singles.mean.shape[3] > 1
    found = {key: stacked.singles.sheet(index) for index, key in enumerate(single_maps(scales, color))}
    for level in range(scales):
        found["magnitudes", level], found["phases", level] = (
            stacked.magnitudes.sheet(level),
            stacked.phases.sheet(level),
        )
    return found | {("phases", scales - 1): stacked.coarsest.sheet(0)}


def component_variances(statistics: Statistics) -> ByComponent:
    """Those of the bands are averaged over the orientations."""
    components, own = (statistics[kind, 0].variance.shape[2] for kind in ("pixels", "magnitudes"))
    return {key: one.variance[..., :own].unflatten(2, (components, -1)).mean(3) for key, one in statistics.items()}


class PooledStatistics:
    """`windows` holds one list for each level. Maps have the type and device of `like`."""

    def __init__(
        self, setting: Pyramidal, frame: Size, windows: list[list[Window]], like: Tensor, highpass_lags: bool
    ) -> None:
        self.setting, self.like, self.reach = setting, like, setting.neighborhood // 2
        self.lagged = ["lowpass"] + ["highpass"] * highpass_lags + ["pixels"] * setting.color  # among the single maps
        self.bands = setting.channels * setting.orientations  # on each level
        self.levels = steerable.levels(frame, setting.scales, setting.orientations)
        self.windowed = [
            WindowedGrid(level.grid, some, [box_side(window, level.grid) for window in some])
            for level, some in zip(self.levels, windows, strict=True)
        ]
        # Bands are only needed where there are windows. The last ones are measured beside the whole residual.
        *finer, last, _ = self.windowed
        self.cropped = [*(level.cropped() for level in finer), (range(last.grid.width), last)]
        self._stages: dict[int, _Stage] = {}

    def __call__(self, images: Tensor, components: Components) -> Stacked:
        """Images on a coarser grid give the statistics of that level and the coarser ones."""
        first = [level.grid for level in self.levels].index(Size(*images.shape[2:]))
        if first not in self._stages:
            self._stages[first] = _Stage(self, first)
        return self._stages[first](images, components.of(images))

    def lowpass(self, components: Tensor) -> Moments:
        """Of the partial reconstructions alone."""
        bank, pooling = self._lowpass
        return pooling.measure(bank(components.flatten(0, 1)).view(*components.shape[:2], -1))

    @cached_property
    def _lowpass(self) -> tuple[FilterBank, Pooling]:
        masks = [level.low[None] ** 2 for level in self.levels]
        return FilterBank(self.levels[0].grid, masks, self.like), Pooling(self.windowed, self.reach, self.like)


class _Stage:
    """What measures images on the grid of level `first`."""

    def __init__(self, whole: PooledStatistics, first: int) -> None:
        levels, like = whole.levels[first:], whole.like
        columns, cropped = zip(*whole.cropped[first:], strict=True)
        setting, grid = whole.setting, levels[0].grid
        self._own, self._is_whole, self._color = whole.bands, first == 0, setting.color

        centered = levels[-1].low.clone()
        centered[0, 0] = 0
        masks = [levels[0].high] * self._is_whole + [level.low**2 for level in levels] + [centered, levels[-2].residual]
        self._real = FilterBank(grid, [mask[None] for mask in masks], like)
        self._bands = FilterBank(
            grid, [level.bands() for level in levels[:-1]], like, (-1j) ** (setting.orientations - 1), columns
        )

        keys = single_maps(setting.scales, setting.color, first)
        unlagged = [index for index, (kind, _) in enumerate(keys) if kind not in whole.lagged]
        self._singles = Pooling([whole.windowed[level] for _, level in keys], whole.reach, like, unlagged)
        self._magnitudes, self._phases = (Pooling(cropped, reach, like) for reach in (whole.reach, 0))
        self._coarsest = Pooling(cropped[-1:], 0, like)
        pixels = torch.arange(self._bands.atlas.areas[-1]).view(levels[-2].grid)
        step = 2 if setting.color else 1  # as in the original software
        shifts = [pixels, *(pixels.roll(shift, axis) for axis in (1, 0) for shift in (step, -step))]
        self._shifts = torch.stack(shifts).flatten().to(like.device)

    def __call__(self, images: Tensor, components: Tensor) -> Stacked:
        filtered = self._real(components.flatten(0, 1)).view(*images.shape[:2], -1)
        *singles, centered, residual = self._real.atlas.split(filtered)
        if self._is_whole:
            singles = [images] * self._color + [components, singles[0].abs(), *singles]
        magnitudes, phases, real = steerable.band_maps(components, self._bands)
        shifted = residual.flatten(2).index_select(2, self._shifts).view(len(images), -1, real.shape[2])
        coarsest = joined([torch.cat([real, shifted], 1)[:, :, None]])
        return Stacked(
            self._singles.measure(joined([*singles, centered.abs()])),
            self._magnitudes.measure(magnitudes, self._own),
            self._phases.measure(phases, self._own),
            self._coarsest.measure(coarsest, coarsest.shape[1]),
        )
