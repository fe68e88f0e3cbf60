"""Converts between one value for each window and a smooth map, on the device."""

import torch
from torch import Tensor

from factory.synthesis.geometry.atlas import join_sheets
from factory.synthesis.geometry.windowed_grid import WindowedGrid
from factory.synthesis.pyramid.tiles import Tiles


class WindowMaps:
    """Values are (batch, window, component). Maps are (batch, component, height, width), on one level's grid."""

    def __init__(self, level: WindowedGrid, like: Tensor) -> None:
        self._tiles = Tiles([level], 0, like)
        self._areas = like.new_tensor([window.weights.sum() for window in level.windows])[:, None]
        cover = self._weighted_sum(torch.ones_like(self._areas)[None])
        self._uncovered = (1 - cover).clamp_min(0)

    def means(self, maps: Tensor) -> Tensor:
        return self._tiles.means(join_sheets([maps]))[:, 0]

    def interpolate(self, values: Tensor, elsewhere: Tensor) -> Tensor:
        """A smooth map, which has the (batch, component) values of `elsewhere` where no window reaches."""
        return self._weighted_sum(values) + self._uncovered * elsewhere[..., None, None]

    def _weighted_sum(self, values: Tensor) -> Tensor:
        # The tiles' weights sum to 1 in each window. Its area restores the window's own.
        atlas = self._tiles.spread((values * self._areas)[:, None])
        return self._tiles.atlas.split(atlas)[0]
