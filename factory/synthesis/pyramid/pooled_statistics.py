"""The statistics of Portilla & Simoncelli (2000), within each of a set of windows as in Freeman & Simoncelli (2011).

Maps of one kind are measured together, with a sheet for each level. That keeps a step to a few large operations.
In color, a single map becomes one for each component, and the components' bands count as further orientations.

These are the kinds of map:

| Kind | Map |
|---|---|
| channels | Red, green and blue. All other maps are of the components. |
| pixels | The image |
| highpass | The high-pass residual |
| modulus | The absolute value of the high-pass residual |
| lowpass | On each level, the partial reconstruction from that level and the coarser ones |
| residual | The absolute value of the low-pass residual less its mean |
| magnitudes, phases | On each level, those of `steerable.BandMaps` |
"""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from factory.synthesis.geometry.atlas import join_sheets
from factory.synthesis.geometry.filter_masks import FilterMasks
from factory.synthesis.geometry.windowed_grid import WindowedGrid
from factory.synthesis.geometry.windows import Window
from factory.synthesis.pyramid import steerable
from factory.synthesis.pyramid.components import Components
from factory.synthesis.pyramid.filter_bank import FilterBank
from factory.synthesis.pyramid.pooling import Moments, Pooling
from factory.synthesis.settings.parameters import Size
from factory.synthesis.settings.pyramid import Pyramidal

Key = tuple[str, int]  # a kind of map, and its level
Statistics = dict[Key, Moments]
ByComponent = dict[Key, Tensor]  # each of shape (batch, window or 1, component)


class Stacked(NamedTuple):
    """All statistics, as they are measured. Sheets go from fine to coarse.

    An image on a coarser grid gives only the last sheets of each.
    """

    singles: Moments  # of the maps that `single_maps` lists
    magnitudes: Moments  # of the bands and then of their parents, which are zero on the last sheet
    phases: Moments  # likewise, of the maps that hold phase
    coarsest: Moments  # one sheet: the last real bands, and in place of parents the low-pass residual and four shifts

    @property
    def scales(self) -> int:
        return self.phases.mean.shape[1]

    @property
    def is_color(self) -> bool:
        return self.singles.mean.shape[3] > 1


def single_maps(scales: int, color: bool, first_level: int = 0) -> list[Key]:
    """The maps that have no orientations, in the order of their sheets."""
    keys = []
    if first_level == 0:
        if color:
            keys.append(("channels", 0))
        keys += [("pixels", 0), ("modulus", 0), ("highpass", 0)]
    keys += [("lowpass", level) for level in range(first_level, scales + 1)]
    keys.append(("residual", scales))
    return keys


def by_map(stacked: Stacked) -> Statistics:
    """The statistics of a full-sized image, by the kind and the level of their map."""
    statistics = {}
    for index, key in enumerate(single_maps(stacked.scales, stacked.is_color)):
        statistics[key] = stacked.singles.sheet(index)
    for level in range(stacked.scales):
        statistics["magnitudes", level] = stacked.magnitudes.sheet(level)
        statistics["phases", level] = stacked.phases.sheet(level)
    statistics["phases", stacked.scales - 1] = stacked.coarsest.sheet(0)
    return statistics


def component_variances(statistics: Statistics) -> ByComponent:
    """Each map's variance in each component. Those of the bands are averaged over the orientations."""
    components = statistics["pixels", 0].variance.shape[2]
    band_count = statistics["magnitudes", 0].variance.shape[2]
    variances = {}
    for key, moments in statistics.items():
        without_parents = moments.variance[..., :band_count]
        variances[key] = without_parents.unflatten(2, (components, -1)).mean(3)
    return variances


class PooledStatistics:
    """Measures images. `windows` has one list for each level. Maps have the type and the device of `like`."""

    def __init__(
        self, setting: Pyramidal, frame: Size, windows: list[list[Window]], like: Tensor, highpass_lags: bool
    ) -> None:
        self.setting = setting
        self.like = like
        self.reach = setting.neighborhood // 2  # the largest lag
        self.band_count = setting.channels * setting.orientations  # on each level
        self.levels = steerable.levels(frame, setting.scales, setting.orientations)
        self.windowed = [
            WindowedGrid.with_boxes(level.grid, level_windows)
            for level, level_windows in zip(self.levels, windows, strict=True)
        ]

        self.lagged_kinds = {"lowpass"}  # the single maps whose autocovariance counts
        if highpass_lags:
            self.lagged_kinds.add("highpass")
        if setting.color:
            self.lagged_kinds.add("pixels")

        # Bands are only needed where there are windows. The coarsest ones are measured beside the whole residual.
        *finer, coarsest = self.windowed[:-1]
        self.band_columns = [level.covered_columns() for level in finer] + [range(coarsest.grid.width)]
        self.band_sheets = [self.windowed[level].cropped(columns) for level, columns in enumerate(self.band_columns)]
        self._from_level: dict[int, _StatisticsFromLevel] = {}

    def __call__(self, images: Tensor, components: Components) -> Stacked:
        """Images on a coarser grid give the statistics of that level and the coarser ones."""
        grids = [level.grid for level in self.levels]
        first_level = grids.index(Size(*images.shape[2:]))
        if first_level not in self._from_level:
            self._from_level[first_level] = _StatisticsFromLevel(self, first_level)
        return self._from_level[first_level](images, components.of(images))

    def lowpass(self, components: Tensor) -> Moments:
        """The moments of the partial reconstructions alone."""
        maps = self._lowpass_bank(components.flatten(0, 1)).view(*components.shape[:2], -1)
        return self._lowpass_pooling.all_moments(maps)

    @cached_property
    def _lowpass_bank(self) -> FilterBank:
        stacks = [level.low[None] ** 2 for level in self.levels]
        return FilterBank(FilterMasks(self.levels[0].grid, stacks), self.like)

    @cached_property
    def _lowpass_pooling(self) -> Pooling:
        return Pooling(self.windowed, self.reach, self.like)


class _StatisticsFromLevel:
    """Measures images that lie on the grid of `first_level`."""

    def __init__(self, pooled: PooledStatistics, first_level: int) -> None:
        setting = pooled.setting
        like = pooled.like
        levels = pooled.levels[first_level:]
        self._band_count = pooled.band_count
        self._is_full_size = first_level == 0
        self._is_color = setting.color

        self._unoriented_bank = FilterBank(_unoriented_masks(levels, with_highpass=self._is_full_size), like)
        band_masks = FilterMasks(
            levels[0].grid,
            [level.bands() for level in levels[:-1]],
            factor=(-1j) ** (setting.orientations - 1),
            columns=pooled.band_columns[first_level:],
        )
        self._band_bank = FilterBank(band_masks, like)

        keys = single_maps(setting.scales, setting.color, first_level)
        single_sheets = [pooled.windowed[level] for _, level in keys]
        unlagged = [index for index, (kind, _) in enumerate(keys) if kind not in pooled.lagged_kinds]
        self._single_pooling = Pooling(single_sheets, pooled.reach, like, unlagged)
        band_sheets = pooled.band_sheets[first_level:]
        self._magnitude_pooling = Pooling(band_sheets, pooled.reach, like)
        self._phase_pooling = Pooling(band_sheets, 0, like)
        self._coarsest_pooling = Pooling(band_sheets[-1:], 0, like)

        distance = 2 if setting.color else 1  # These are the distances in the authors' software.
        self._shifted_pixels = _shifted_pixels(levels[-2].grid, distance).to(like.device)

    def __call__(self, images: Tensor, components: Tensor) -> Stacked:
        filtered = self._unoriented_bank(components.flatten(0, 1)).view(*images.shape[:2], -1)
        *singles, centered_residual, enlarged_residual = self._unoriented_bank.atlas.split(filtered)
        if self._is_full_size:
            highpass = singles[0]
            singles = [components, highpass.abs(), *singles]
            if self._is_color:
                singles = [images, *singles]

        bands = steerable.band_maps(components, self._band_bank)
        # The coarsest bands have no parents. The residual and its four shifts take their place.
        shifted = enlarged_residual.flatten(2).index_select(2, self._shifted_pixels)
        shifted = shifted.view(len(images), -1, bands.coarsest_real.shape[2])
        coarsest = join_sheets([torch.cat([bands.coarsest_real, shifted], 1)[:, :, None]])

        return Stacked(
            singles=self._single_pooling.all_moments(join_sheets([*singles, centered_residual.abs()])),
            magnitudes=self._magnitude_pooling.second_moments(bands.magnitudes, leading=self._band_count),
            phases=self._phase_pooling.second_moments(bands.phases, leading=self._band_count),
            coarsest=self._coarsest_pooling.second_moments(coarsest, leading=coarsest.shape[1]),
        )


def _unoriented_masks(levels: list[steerable.Level], with_highpass: bool) -> FilterMasks:
    """The high-pass residual, the partial reconstructions, and the low-pass residual twice.

    That comes once without its mean, and once on the grid of the coarsest bands.
    """
    masks = [levels[0].high] if with_highpass else []
    masks += [level.low**2 for level in levels]
    without_mean = levels[-1].low.clone()
    without_mean[0, 0] = 0
    masks += [without_mean, levels[-2].residual]
    return FilterMasks(levels[0].grid, [mask[None] for mask in masks])


def _shifted_pixels(grid: Size, distance: int) -> Tensor:
    """The indices that give five copies of a map: as it is, and shifted right, left, down and up."""
    pixels = torch.arange(grid.height * grid.width).view(grid)
    copies = [pixels]
    for axis in 1, 0:
        copies += [pixels.roll(distance, axis), pixels.roll(-distance, axis)]
    return torch.stack(copies).flatten()
