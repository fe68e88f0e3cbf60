"""Weighted moments of maps within windows. A texture is the case of one uniform window."""

from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from factory.synthesis import kernels
from factory.synthesis.parameters import Size
from factory.synthesis.pyramid.windows import Window

if TYPE_CHECKING:
    from factory.synthesis.pyramid.pooling_kernel import Layout


class Moments(NamedTuple):
    """Each starts with (batch, window). The `lead` maps are the first few."""

    mean: Tensor  # (maps,)
    covariance: Tensor  # (lead, maps)
    autocovariance: Tensor  # (lead, dy, dx), with lag 0 in the middle
    shape: Tensor  # (lead, 2): the third and fourth central moments

    @property
    def variance(self) -> Tensor:
        return self.covariance.diagonal(0, 2, 3)


def box_side(window: Window, grid: Size) -> tuple[int, int]:
    """The original software takes autocorrelations circularly, within a square whose side is a power of 2."""
    side = 1 << (max(2, *window.weights.shape) - 1).bit_length()
    return min(side, grid.height), min(side, grid.width)


class Pooling:
    def __init__(self, windows: list[Window], grid: Size, reach: int) -> None:
        self.windows, self.grid, self.reach = windows, grid, reach
        self._groups: dict[tuple[torch.device, torch.dtype], tuple[list[tuple[Tensor, Tensor]], Tensor]] = {}

    def measure(self, maps: Tensor, lead: int = 1, lags: bool = False, shape: bool = False) -> Moments:
        """Of (batch, maps, height, width). What `lags` and `shape` do not ask for has no meaning."""
        reach = self.reach if lags else 0
        if kernels.can_take(maps):
            from factory.synthesis.pyramid.pooling_kernel import Measure

            return Moments(*Measure.apply(maps, self._layout, lead, reach, shape))
        if (maps.device, maps.dtype) not in self._groups:
            self._groups[maps.device, maps.dtype] = self._group(maps)
        groups, order = self._groups[maps.device, maps.dtype]
        parts = [_measure_boxes(maps, pixels, weights, lead, reach, shape) for pixels, weights in groups]
        return Moments(*(torch.cat(part, 1).index_select(1, order) for part in zip(*parts, strict=True)))

    @cached_property
    def _layout(self) -> "Layout":
        from factory.synthesis.pyramid.pooling_kernel import lay_out

        return lay_out(self.windows, [box_side(window, self.grid) for window in self.windows])

    def _group(self, like: Tensor) -> tuple[list[tuple[Tensor, Tensor]], Tensor]:
        """Windows of similar size share a box, so that a few large operations measure them all."""
        members = defaultdict(list)
        for index, window in enumerate(self.windows):
            sides = zip(window.weights.shape, box_side(window, self.grid), strict=True)
            members[tuple(min(period, _roomy(side + self.reach)) for side, period in sides)].append(index)
        groups = []
        for (height, width), indices in members.items():
            pixels, weights = np.empty((len(indices), height, width), np.int64), np.zeros((len(indices), height, width))
            for slot, index in enumerate(indices):
                top, left, values = self.windows[index]
                rows, columns = (
                    (top + np.arange(height)) % self.grid.height,
                    (left + np.arange(width)) % self.grid.width,
                )
                pixels[slot] = rows[:, None] * self.grid.width + columns
                weights[slot, : values.shape[0], : values.shape[1]] = values / values.sum()
            groups.append((torch.from_numpy(pixels).to(like.device), torch.from_numpy(weights).to(like)))
        return groups, torch.from_numpy(np.argsort(np.concatenate(list(members.values())))).to(like.device)


def _roomy(side: int) -> int:
    """The next of 16, 24, 32, 48, 64, 96 and so on."""
    power = max(16, 1 << (side - 1).bit_length())
    return power * 3 // 4 if 16 < power and side <= power * 3 // 4 else power  # noqa: SIM300


def _measure_boxes(maps: Tensor, pixels: Tensor, weights: Tensor, lead: int, reach: int, shape: bool) -> Moments:
    boxes = maps.flatten(2).index_select(2, pixels.flatten()).unflatten(2, pixels.shape).transpose(1, 2)
    weights = weights[:, None]
    mean = (weights * boxes).sum((3, 4))
    centered = boxes - mean[..., None, None]
    e = weights.sqrt() * centered
    covariance = e[:, :, :lead].flatten(3) @ e.flatten(3).mT
    autocovariance = mean.new_zeros(*mean.shape[:2], lead, 1, 1)
    higher = mean.new_zeros(*mean.shape[:2], lead, 2)
    if reach:
        power = torch.view_as_real(torch.fft.rfft2(e[:, :, :lead])).square().sum(-1)
        lags = torch.arange(-reach, reach + 1, device=maps.device)
        circular = torch.fft.irfft2(power, pixels.shape[1:])
        autocovariance = circular.index_select(3, lags % pixels.shape[1]).index_select(4, lags % pixels.shape[2])
    if shape:
        higher = torch.stack([(weights * centered[:, :, :lead] ** order).sum((3, 4)) for order in (3, 4)], -1)
    return Moments(mean, covariance, autocovariance, higher)
