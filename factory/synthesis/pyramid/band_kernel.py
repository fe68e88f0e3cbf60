"""`steerable.band_maps` and its gradient, one band at a time while that band is in the cache."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from factory.synthesis.kernels.common import Floats, vectorized
from factory.synthesis.pyramid.buffers import as_array, floats
from factory.synthesis.pyramid.filter_bank import FilterBank
from factory.synthesis.pyramid.fourier_kernel import Planes

_TINY = np.float32(1e-24)
_ONE, _TWO = np.float32(1), np.float32(2)


class BandMaps(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, bank: FilterBank) -> tuple[Tensor, Tensor, Tensor]:
        own, atlas = len(bank.masks[0]) // 2, bank.atlas
        magnitudes, phases, rest = (floats(len(images), count * own, atlas.length) for count in (2, 3, 3))
        # The bands' real parts are maps of phase as they are, so they are written there.
        ctx.bands = [
            list(zip([*phase[:own], *other[:own]], other[own:], strict=True))
            for phase, other in zip(phases, rest, strict=True)
        ]
        ctx.bank = bank
        for image, *maps in zip(as_array(images), ctx.bands, magnitudes, phases, strict=True):
            bank.kernel.fill(image, _derive(*maps))
        coarsest = phases[:, :own, atlas.starts[-1] : atlas.end].copy()
        return torch.from_numpy(magnitudes), torch.from_numpy(phases), torch.from_numpy(coarsest)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        result = floats(len(ctx.bands), *ctx.bank.grid)
        for image, *given in zip(result, ctx.bands, *map(as_array, gradients), strict=True):
            ctx.bank.kernel.collect(_pulls(ctx.bank.atlas.end, *given), image)
        return torch.from_numpy(result), None


def _derive(bands: list[Planes], magnitudes: Floats, phases: Floats) -> Iterator[Planes]:
    """Hands out each band to be filled, and then derives its maps."""
    own = len(bands) // 2
    for k, band in enumerate(bands):
        yield band
        if k < own:
            _band(*band, magnitudes[k])
        else:
            _parent(*band, magnitudes[k], phases[k], phases[own + k])


def _pulls(end: int, bands: list[Planes], magnitudes: Floats, phases: Floats, coarsest: Floats) -> Iterator[Planes]:
    """Each band's gradient, given those of the maps."""
    own, pull = len(bands) // 2, floats(2, magnitudes.shape[1])
    for k, band in enumerate(bands):
        if k < own:
            _band_gradient(*band, magnitudes[k], phases[k], *pull)
            pull[0, end - coarsest.shape[1] : end] += coarsest[k]
        else:
            _parent_gradient(*band, magnitudes[k], phases[k], phases[own + k], *pull)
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
