"""Targets that no one picture has: on the way from noise to a texture, or from one texture to another."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from factory.synthesis.matching.palette import evenly_spaced_ranks, with_contrast, with_histogram
from factory.synthesis.matching.scrambling import scrambled
from factory.synthesis.matching.sorting import stable_sort
from factory.synthesis.optimize import recipes
from factory.synthesis.settings.parameters import Size
from factory.synthesis.settings.texture import Texture
from factory.synthesis.targets import Targets, pixel_range


class _Part(NamedTuple):
    share: float
    images: Tensor


class Blend:
    """The pictures whose statistics are averaged, each with its share. Usually that is the sources alone.

    `mix_with` adds a second picture, and a `naturalness` under 1 adds a phase-scrambled version of each picture.
    """

    def __init__(self, setting: Texture, sources: Tensor, weights: Mapping[str, Tensor]) -> None:
        self._setting = setting
        parts = [_Part(1.0, sources)]
        if setting.mix_with:
            second_picture = weights["mix_with"].to(sources).expand_as(sources)
            parts = [_Part(1 - setting.mix, sources), _Part(setting.mix, second_picture)]
        if setting.naturalness is not None and setting.naturalness < 1:
            parts = _with_scrambled_versions(parts, setting.naturalness)
        self._parts = [part for part in parts if part.share > 0]
        self.is_one_picture = len(self._parts) == 1

    def mean_of[Measured](self, measure: Callable[[Tensor], Measured]) -> Measured:
        """The weighted mean of a measure over the pictures. It may return tensors in any nest of dicts and tuples."""
        measured = [measure(part.images) for part in self._parts]
        if self.is_one_picture:
            return measured[0]
        return tree_map(self._weighted_sum, *measured)

    def _weighted_sum(self, *values: Tensor) -> Tensor:
        terms = [part.share * value for part, value in zip(self._parts, values, strict=True)]
        return torch.stack(terms).sum(0)

    def levels(self, output: Size) -> Targets:
        """The palette that stimuli of this size are matched to, and what `recipes.descend` needs of it."""
        palette = self._palette()
        if palette.shape[2:] != output:
            palette = _resampled(palette, output)
        targets = recipes.histogram_targets(self._setting, palette)
        if not self.is_one_picture:
            # Mean statistics can need more contrast than the mean histogram has, so the range is that of all pictures.
            targets |= pixel_range(torch.cat([part.images for part in self._parts], 1))
        return targets | {"palette": palette}

    def _palette(self) -> Tensor:
        """An image whose sorted pixels are the weighted mean of the pictures' sorted pixels."""
        first, *others = [part.images for part in self._parts]
        if not others:
            return first
        # With the others' pixels in the order of the first's, a mean of images is a mean of sorted pixels.
        noise = _fixed_noise(first)
        rearranged = [with_histogram(first, images, noise) for images in others]
        palette = self._weighted_sum(first, *rearranged)
        if self._setting.mix_with:
            return palette
        # A blend of two unlike histograms has less contrast than either, but all levels of a continuum must have one.
        return with_contrast(palette, first)


def _with_scrambled_versions(parts: list[_Part], naturalness: float) -> list[_Part]:
    natural = [_Part(share * naturalness, images) for share, images in parts]
    noises = [_Part(share * (1 - naturalness), scrambled(images, _fixed_noise(images))) for share, images in parts]
    return natural + noises


def _fixed_noise(like: Tensor) -> Tensor:
    """White noise that is always the same, so that all seeds and all levels of a continuum share their targets."""
    noise = np.random.RandomState(0).standard_normal(like.shape[1:])
    return torch.from_numpy(noise).to(like).expand_as(like)


def _resampled(palette: Tensor, size: Size) -> Tensor:
    """A palette of another size with the same histogram. Its pixels are taken evenly from dark to light."""
    _, dark_to_light = stable_sort(palette.sum(1).flatten(1))
    ranks = evenly_spaced_ranks(size.height * size.width, dark_to_light.shape[1], palette.device)
    channels = palette.shape[1]
    chosen = dark_to_light[:, None, ranks].expand(-1, channels, -1)
    return palette.flatten(2).gather(2, chosen).unflatten(2, size)
