"""Between one value for each window and a map, on the device."""

import torch
from torch import Tensor

from factory.synthesis.pyramid.atlas import joined
from factory.synthesis.pyramid.tiles import Tiles
from factory.synthesis.pyramid.windowed_grid import WindowedGrid


class Blender:
    """Values are (batch, window, component), and maps (batch, component, height, width) on one level's grid."""

    def __init__(self, level: WindowedGrid, like: Tensor) -> None:
        self._tiles = Tiles([level], 0, like)
        self._areas = like.new_tensor([window.weights.sum() for window in level.windows])[:, None]
        self._uncovered = (1 - self._summed(torch.ones_like(self._areas)[None])).clamp_min(0)

    def means(self, maps: Tensor) -> Tensor:
        return self._tiles.means(joined([maps]))[:, 0]

    def blend(self, values: Tensor, elsewhere: Tensor) -> Tensor:
        """A smooth map, which has the (batch, component) values of `elsewhere` where no window reaches."""
        return self._summed(values) + self._uncovered * elsewhere[..., None, None]

    def _summed(self, values: Tensor) -> Tensor:
        return self._tiles.atlas.split(self._tiles.spread((values * self._areas)[:, None]))[0]
