"""`steerable.band_maps` and its gradient, each in one pass."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from factory.synthesis.kernels.common import Floats, flat, vectorized

_TINY = np.float32(1e-24)
_ONE, _TWO = np.float32(1), np.float32(2)


def _shaped(tensor: Tensor) -> Floats:
    return flat(tensor).reshape(tensor.shape)


class BandMaps(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, bands: Tensor, coarsest: slice) -> tuple[Tensor, Tensor, Tensor]:
        batch, _, count, length = bands.shape
        own, ctx.bands, ctx.coarsest = count // 2, _shaped(bands), coarsest
        magnitudes, phases = torch.empty(batch, count, length), torch.empty(batch, 3 * own, length)
        for (x, y), magnitude, phase in zip(ctx.bands, magnitudes.numpy(), phases.numpy(), strict=True):
            for k in range(own):
                _band(x[k], y[k], magnitude[k], phase[k])
                _parent(x[own + k], y[own + k], magnitude[own + k], phase[own + k], phase[2 * own + k])
        return magnitudes, phases, phases[:, :own, coarsest].clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        result, own = torch.empty(ctx.bands.shape), ctx.bands.shape[2] // 2
        members = zip(ctx.bands, *map(_shaped, (*gradients[:2], result)), strict=True)
        for (x, y), magnitude, phase, (to_x, to_y) in members:
            for k, j in enumerate(range(own, 2 * own)):
                _band_gradient(x[k], y[k], magnitude[k], phase[k], to_x[k], to_y[k])
                _parent_gradient(x[j], y[j], magnitude[j], phase[j], phase[own + j], to_x[j], to_y[j])
        result[:, 0, :own, ctx.coarsest] += gradients[2]
        return result, None


@vectorized
def _band(xs: Floats, ys: Floats, magnitude: Floats, real: Floats) -> None:
    for i in range(len(xs)):
        x, y = xs[i], ys[i]
        magnitude[i], real[i] = np.sqrt(x * x + y * y + _TINY), x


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
