"""Maps of each radial band's local SD and of the local mean, made from the windows' statistics.

The starting noise gets these, and the preconditioner multiplies each band by its local variance. So calm regions stay
calm.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from factory.synthesis.geometry.atlas import join_sheets
from factory.synthesis.geometry.envelope import envelope
from factory.synthesis.geometry.filter_masks import FilterMasks
from factory.synthesis.models.freeman_simoncelli.window_maps import WindowMaps
from factory.synthesis.pyramid.components import Components
from factory.synthesis.pyramid.filter_bank import FilterBank
from factory.synthesis.pyramid.pooled_statistics import ByComponent, PooledStatistics
from factory.synthesis.settings.base import BACKGROUND

_FLAT_WINDOW_SD = 0.03  # as a share of the band's SD over all windows
_ENVELOPE_WIDTH = 0.94
# A window that lies mostly outside the envelope is not made up for in full, in its SD or in its mean.
_LEAST_SD_INSIDE = 0.5
_LEAST_AREA_INSIDE = 0.1
_MEAN_CORRECTIONS = 3  # Windows overlap, so one correction falls short.


class LocalContrast:
    """The radial bands are the high-pass residual, one ring for each scale, and the low-pass residual."""

    def __init__(self, pooled: PooledStatistics) -> None:
        self._setting = pooled.setting
        self._like = pooled.like
        self._levels = pooled.levels
        self._window_maps = [WindowMaps(level, pooled.like) for level in pooled.windowed]
        self._envelopes = []  # There is one for each level, or none at all.
        for level in pooled.levels:
            box = envelope(self._setting.preparation(), level.grid, _ENVELOPE_WIDTH)
            if box is not None:
                self._envelopes.append(box.to(pooled.like.device))
        self._banks: dict[int, FilterBank] = {}

    def sd_maps(self, variances: ByComponent, mean_over_windows: Callable[[Tensor], Tensor]) -> Tensor:
        """An atlas of (batch, component, length), with one sheet for each radial band."""
        scales = self._setting.scales
        bands = [(0, variances["highpass", 0])]
        for level in range(scales):
            bands.append((level, variances["phases", level] * self._setting.orientations))
        bands.append((scales, variances["lowpass", scales]))

        sheets = []
        for level, variance in bands:
            sd = variance.sqrt() + _FLAT_WINDOW_SD * mean_over_windows(variance).sqrt() + 1e-5
            # The harmonic mean keeps a busy window from spilling into a calm one.
            sd_map = 1 / self._window_maps[level].interpolate(1 / sd, elsewhere=1 / sd.amin(1))
            sheets.append(self._drawn_into_envelope(sd_map, level))
        return join_sheets(sheets)

    def mean_map(self, means: Tensor, sources: Tensor, components: Components) -> Tensor:
        """A smooth map on the coarsest grid that has about the windows' `means`."""
        window_maps = self._window_maps[-1]
        source_mean = sources.mean((2, 3), keepdim=True)
        if not self._envelopes:
            return window_maps.interpolate(means, elsewhere=components.of(source_mean).flatten(1))

        box = self._envelopes[-1]
        background = components.of(torch.full_like(source_mean, BACKGROUND / 255))
        mean_map = background * torch.ones_like(box)
        area_inside = window_maps.means(box) + _LEAST_AREA_INSIDE
        for _ in range(_MEAN_CORRECTIONS):
            corrections = (means - window_maps.means(mean_map)) / area_inside
            mean_map = mean_map + box * window_maps.interpolate(corrections, elsewhere=torch.zeros_like(means[:, 0]))
        return mean_map

    def shaped_noise(self, noise: Tensor, sd_maps: Tensor) -> Tensor:
        """Gives each radial band of white noise its local SD."""
        bank = self._bank(0)
        noise_bands = bank.apply(noise.flatten(0, 1)).reshape(*noise.shape[:2], -1)
        gains = []
        for sd_map, band in zip(bank.atlas.split(sd_maps), bank.atlas.split(noise_bands), strict=True):
            gains.append(sd_map / band.std((2, 3), keepdim=True))
        return self.filter(0, join_sheets(gains))(noise)

    def filter(self, level: int, gains: Tensor) -> Callable[[Tensor], Tensor]:
        """A function that splits images on that level into radial bands, scales each by its gains, and sums them."""
        bank = self._bank(level)
        atlas = bank.atlas
        sheets = atlas.split(gains[..., -atlas.length :])
        # The transpose dilutes a coarse band over all the pixels, which this makes up for.
        undiluted = [sheet * (atlas.areas[0] / area) for sheet, area in zip(sheets, atlas.areas, strict=True)]
        band_gains = join_sheets(undiluted).flatten(0, 1)[:, None, None]

        def apply(images: Tensor) -> Tensor:
            bands = bank.apply(images.flatten(0, 1))
            return bank.transposed(bands.mul_(band_gains)).reshape(images.shape)

        return apply

    def _bank(self, level: int) -> FilterBank:
        """The radial bands of an image on that level's grid."""
        if level not in self._banks:
            *band_levels, residual_level = self._levels[level:]
            masks = [band_levels[0].high] if level == 0 else []
            masks += [band_level.ring for band_level in band_levels]
            masks.append(residual_level.low)
            stacks = [mask[None] for mask in masks]
            self._banks[level] = FilterBank(FilterMasks(band_levels[0].grid, stacks), self._like)
        return self._banks[level]

    def _drawn_into_envelope(self, sd_map: Tensor, level: int) -> Tensor:
        """Moves each window's contrast into the envelope, and keeps about as much of it."""
        if not self._envelopes:
            return sd_map
        window_maps = self._window_maps[level]
        inside = sd_map * self._envelopes[level]
        share_inside = (window_maps.means(inside**2) / window_maps.means(sd_map**2)).sqrt()
        share_inside = share_inside.clamp_min(_LEAST_SD_INSIDE)
        return inside / window_maps.interpolate(share_inside, elsewhere=torch.ones_like(share_inside[:, 0]))
