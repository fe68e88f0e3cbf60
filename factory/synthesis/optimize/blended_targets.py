"""Targets that no one picture has: on the way from noise to a texture, or from one texture to another."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from factory.synthesis.matching.palette import with_contrast, with_histogram
from factory.synthesis.matching.scrambling import scrambled
from factory.synthesis.matching.sorting import ordered
from factory.synthesis.optimize import recipes
from factory.synthesis.settings.parameters import Size
from factory.synthesis.settings.texture import Texture
from factory.synthesis.targets import Targets, pixel_range


class Blend:
    """The pictures whose statistics are averaged, each with its share. Usually it is the sources alone."""

    def __init__(self, setting: Texture, sources: Tensor, files: Mapping[str, Tensor]) -> None:
        self._setting = setting
        naturalness = 1.0 if setting.naturalness is None else setting.naturalness
        parts = [(1.0, sources)]
        if setting.mix_with:
            second = files["mix_with"].to(sources).expand_as(sources)
            parts = [(1 - setting.mix, sources), (setting.mix, second)]
        if naturalness < 1 or setting.mix_with:
            # Always the same, so that all seeds and all levels share their targets.
            noise = torch.from_numpy(np.random.RandomState(0).standard_normal(sources.shape[1:]))
            self._noise = noise.to(sources).expand_as(sources)
        if naturalness < 1:
            noises = [(share * (1 - naturalness), scrambled(images, self._noise)) for share, images in parts]
            parts = [(share * naturalness, images) for share, images in parts] + noises
        self._parts = [(share, images) for share, images in parts if share > 0]
        self.is_one_picture = len(self._parts) == 1

    def mean_of[Measured](self, measure: Callable[[Tensor], Measured]) -> Measured:
        """`measure` returns tensors, in any nest of dicts and tuples."""
        if self.is_one_picture:
            return measure(self._parts[0][1])

        def weighted(*values: Tensor) -> Tensor:
            return torch.stack([share * value for (share, _), value in zip(self._parts, values, strict=True)]).sum(0)

        return tree_map(weighted, *(measure(images) for _, images in self._parts))

    def levels(self, output: Size) -> Targets:
        """The palette, whose sorted pixels are the same blend, and what a recipe needs of it."""
        first = self._parts[0][1]
        palette = self.mean_of(lambda images: images if images is first else with_histogram(first, images, self._noise))
        if not self.is_one_picture and not self._setting.mix_with:
            # A blend of two unlike histograms has less contrast than either, but a continuum is to have only one.
            palette = with_contrast(palette, first)
        if palette.shape[2:] != output:
            _, order = ordered(palette.sum(1).flatten(1))
            count = output.height * output.width
            evenly = (2 * torch.arange(count, device=order.device) + 1) * order.shape[1] // (2 * count)
            chosen = order[:, None, evenly].expand(-1, palette.shape[1], -1)
            palette = palette.flatten(2).gather(2, chosen).unflatten(2, output)
        levels = recipes.gray_levels(self._setting, palette)
        if not self.is_one_picture:  # mean statistics can need more contrast than the mean histogram has
            levels |= pixel_range(torch.cat([images for _, images in self._parts], 1))
        return levels | {"palette": palette}
