"""`pyramid.band_maps` and its gradient, a few bands at a time while they are in the cache."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from factory.synthesis.kernels.common import Floats, flat, vectorized

_CACHED_SAMPLES = 2**16
_TINY = np.float32(1e-24)
_ONE, _TWO = np.float32(1), np.float32(2)


class BandMaps(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, spectra: Tensor, masks: Tensor, own: int) -> tuple[Tensor, Tensor]:
        magnitudes = torch.empty(len(spectra), *masks.shape)
        phases = torch.empty(len(spectra), 2 * len(masks) - own, *masks.shape[1:])
        ctx.masks, ctx.own, ctx.bands = masks, own, []
        for spectrum, magnitude, phase in zip(
            spectra.detach(), map(_rows, magnitudes), map(_rows, phases), strict=True
        ):
            for first, some in _groups(masks):
                masked = torch.empty(some.shape, dtype=torch.complex64)
                _mask(_rows(spectrum[None])[0], _rows(some), _rows(masked))
                ctx.bands.append(_rows(torch.fft.ifft2(masked, norm="forward")))
                for k, z in enumerate(ctx.bands[-1], first):
                    if k < own:
                        _band(z, magnitude[k], phase[k])
                    else:
                        _parent(z, magnitude[k], phase[k], phase[k + own])
        return magnitudes, phases

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        own, bands = ctx.own, iter(ctx.bands)
        result = torch.zeros(len(gradients[0]), *ctx.masks.shape[1:], dtype=torch.complex64)
        for total, magnitude, phase in zip(_rows(result), *(map(_rows, part) for part in gradients), strict=True):
            for first, some in _groups(ctx.masks):
                pulls = torch.empty(some.shape, dtype=torch.complex64)
                for k, (z, pull) in enumerate(zip(next(bands), _rows(pulls), strict=True), first):
                    if k < own:
                        _band_gradient(z, magnitude[k], phase[k], pull)
                    else:
                        _parent_gradient(z, magnitude[k], phase[k], phase[k + own], pull)
                _add_masked(_rows(torch.fft.fft2(pulls)), _rows(some), total)
        return result, None, None


def _groups(masks: Tensor) -> list[tuple[int, Tensor]]:
    count = max(1, _CACHED_SAMPLES // masks[0].numel())
    return [(first, masks[first : first + count]) for first in range(0, len(masks), count)]


def _rows(maps: Tensor) -> Floats:
    """One row for each map, with complex numbers as pairs."""
    return flat(torch.view_as_real(maps) if maps.is_complex() else maps).reshape(len(maps), -1)


@vectorized
def _mask(spectrum: Floats, masks: Floats, result: Floats) -> None:
    for k in range(len(masks)):
        for i in range(masks.shape[1]):
            result[k, 2 * i], result[k, 2 * i + 1] = masks[k, i] * spectrum[2 * i], masks[k, i] * spectrum[2 * i + 1]


@vectorized
def _add_masked(spectra: Floats, masks: Floats, total: Floats) -> None:
    for k in range(len(masks)):
        for i in range(masks.shape[1]):
            total[2 * i] += masks[k, i] * spectra[k, 2 * i]
            total[2 * i + 1] += masks[k, i] * spectra[k, 2 * i + 1]


@vectorized
def _band(z: Floats, magnitude: Floats, real: Floats) -> None:
    for i in range(magnitude.size):
        x, y = z[2 * i], z[2 * i + 1]
        magnitude[i], real[i] = np.sqrt(x * x + y * y + _TINY), x


@vectorized
def _band_gradient(z: Floats, magnitude: Floats, real: Floats, result: Floats) -> None:
    for i in range(magnitude.size):
        x, y = z[2 * i], z[2 * i + 1]
        radial = magnitude[i] / np.sqrt(x * x + y * y + _TINY)
        result[2 * i], result[2 * i + 1] = radial * x + real[i], radial * y


@vectorized
def _parent(z: Floats, magnitude: Floats, real: Floats, imaginary: Floats) -> None:
    for i in range(magnitude.size):
        x, y = z[2 * i], z[2 * i + 1]
        length = np.sqrt(x * x + y * y + _TINY)
        inverse = _ONE / length
        magnitude[i], real[i], imaginary[i] = length, (y * y - x * x) * inverse, _TWO * x * y * inverse


@vectorized
def _parent_gradient(z: Floats, magnitude: Floats, real: Floats, imaginary: Floats, result: Floats) -> None:
    for i in range(magnitude.size):
        x, y = z[2 * i], z[2 * i + 1]
        inverse = _ONE / np.sqrt(x * x + y * y + _TINY)
        cos, sin = x * inverse, y * inverse
        radial = magnitude[i] - real[i] * (sin * sin - cos * cos) - _TWO * imaginary[i] * cos * sin
        result[2 * i] = radial * cos + _TWO * (imaginary[i] * sin - real[i] * cos)
        result[2 * i + 1] = radial * sin + _TWO * (imaginary[i] * cos + real[i] * sin)
