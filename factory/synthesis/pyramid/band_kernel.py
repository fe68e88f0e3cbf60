"""`steerable.band_maps` and its gradient, one band at a time while that band is in the cache."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from factory.synthesis.kernels.common import Floats, as_array, floats, vectorized
from factory.synthesis.pyramid.filter_bank import FilterBank
from factory.synthesis.pyramid.fourier_kernel import Planes

_TINY = np.float32(1e-24)
_ONE, _TWO = np.float32(1), np.float32(2)


class BandMaps(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, bank: FilterBank) -> tuple[Tensor, ...]:
        own, atlas, (batch, components) = len(bank.masks[0]) // 2, bank.atlas, images.shape[:2]
        magnitudes, phases, rest = (floats(batch, groups, components, own, atlas.length) for groups in (2, 3, 3))
        ctx.bank, ctx.bands, ctx.planes = bank, {}, (batch, components)
        for member, component in np.ndindex(batch, components):
            at = member, slice(None), component
            # The bands' real parts are maps of phase as they are, so they are written there.
            bands: list[Planes] = list(zip([*phases[at][0], *rest[at][0]], [*rest[at][1], *rest[at][2]], strict=True))
            bank.kernel.fill(as_array(images[member, component]), _derive(bands, magnitudes[at], phases[at]))
            ctx.bands[member, component] = bands
        coarsest = phases[:, :1, ..., atlas.starts[-1] : atlas.end].copy()
        return tuple(torch.from_numpy(maps).flatten(1, 3) for maps in (magnitudes, phases, coarsest))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        result, own = floats(*ctx.planes, *ctx.bank.grid), len(ctx.bank.masks[0]) // 2
        given = [as_array(gradient.unflatten(1, (-1, ctx.planes[1], own))) for gradient in gradients]
        for (member, component), bands in ctx.bands.items():
            pulls = _pulls(ctx.bank.atlas.end, bands, *(maps[member, :, component] for maps in given))
            ctx.bank.kernel.collect(pulls, result[member, component])
        return torch.from_numpy(result), None


def _derive(bands: list[Planes], magnitudes: Floats, phases: Floats) -> Iterator[Planes]:
    """Hands out each band to be filled, and then derives its maps, which are (group, orientation, length)."""
    for (is_parent, k), band in zip(np.ndindex(magnitudes.shape[:2]), bands, strict=True):
        yield band
        if is_parent:
            _parent(*band, magnitudes[1, k], phases[1, k], phases[2, k])
        else:
            _band(*band, magnitudes[0, k])


def _pulls(end: int, bands: list[Planes], magnitudes: Floats, phases: Floats, coarsest: Floats) -> Iterator[Planes]:
    """Each band's gradient, given those of the maps."""
    pull = floats(2, magnitudes.shape[2])
    for (is_parent, k), band in zip(np.ndindex(magnitudes.shape[:2]), bands, strict=True):
        if is_parent:
            _parent_gradient(*band, magnitudes[1, k], phases[1, k], phases[2, k], *pull)
        else:
            _band_gradient(*band, magnitudes[0, k], phases[0, k], *pull)
            pull[0, end - coarsest.shape[2] : end] += coarsest[0, k]
        yield pull


@vectorized
def _band(xs: Floats, ys: Floats, magnitude: Floats) -> None:
    for i in range(len(xs)):
        magnitude[i] = np.sqrt(xs[i] * xs[i] + ys[i] * ys[i] + _TINY)


@vectorized
def _band_gradient(xs: Floats, ys: Floats, magnitude: Floats, real: Floats, to_x: Floats, to_y: Floats) -> None:
    for i in range(len(xs)):
        x, y = xs[i], ys[i]
        radial = magnitude[i] / np.sqrt(x * x + y * y + _TINY)
        to_x[i], to_y[i] = radial * x + real[i], radial * y


@vectorized
def _parent(xs: Floats, ys: Floats, magnitude: Floats, real: Floats, imaginary: Floats) -> None:
    for i in range(len(xs)):
        x, y = xs[i], ys[i]
        length = np.sqrt(x * x + y * y + _TINY)
        inverse = _ONE / length
        magnitude[i], real[i], imaginary[i] = length, (y * y - x * x) * inverse, _TWO * x * y * inverse


@vectorized
def _parent_gradient(
    xs: Floats, ys: Floats, magnitude: Floats, real: Floats, imaginary: Floats, to_x: Floats, to_y: Floats
) -> None:
    for i in range(len(xs)):
        x, y, by_real, by_imaginary = xs[i], ys[i], real[i], imaginary[i]
        inverse = _ONE / np.sqrt(x * x + y * y + _TINY)
        cos, sin = x * inverse, y * inverse
        radial = magnitude[i] - by_real * (sin * sin - cos * cos) - _TWO * by_imaginary * cos * sin
        to_x[i] = radial * cos + _TWO * (by_imaginary * sin - by_real * cos)
        to_y[i] = radial * sin + _TWO * (by_imaginary * cos + by_real * sin)
