"""The maps that are derived from a pyramid's bands, and their gradient. Each band is used while it is in the cache.

The bank's filters are the bands of each orientation, and then their parents. A band's coefficients are x + iy.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from factory.synthesis.kernels.pyramid.filter_bank import FilterBankKernel
from factory.synthesis.kernels.toolkit.arrays import Floats, as_array, new_floats
from factory.synthesis.kernels.toolkit.compiler import vectorized

# Plain Python numbers would turn the loops into double precision.
_TINY = np.float32(1e-24)
_ONE = np.float32(1)
_TWO = np.float32(2)


class _Coefficients(NamedTuple):
    x: Floats
    y: Floats


class _ParentMaps(NamedTuple):
    """A parent's magnitude and its coefficients with the phase doubled, or the gradients of these."""

    magnitude: Floats
    doubled_real: Floats
    doubled_imaginary: Floats


def band_maps(images: Tensor, bank: FilterBankKernel) -> tuple[Tensor, Tensor, Tensor]:
    """Equals `pyramid.steerable.plain_band_maps`."""
    return _BandMaps.apply(images, bank)


class _BandMaps(torch.autograd.Function):
    """In here, maps are (batch, group, component, orientation, length)."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, bank: FilterBankKernel) -> tuple[Tensor, ...]:
        batch, components = images.shape[:2]
        orientations = bank.filter_count // 2
        group_shape = (components, orientations, bank.atlas.length)
        magnitudes = new_floats(batch, 2, *group_shape)
        phases = new_floats(batch, 3, *group_shape)
        only_for_gradient = new_floats(batch, 3, *group_shape)
        ctx.bank = bank
        ctx.image_shape = images.shape
        ctx.coefficients = {}

        for member, component in np.ndindex(batch, components):
            band_magnitude, parent_magnitude = magnitudes[member, :, component]
            # The bands' real parts are the first group of the phases as they are, so they are written there.
            band_x, doubled_real, doubled_imaginary = phases[member, :, component]
            parent_x, band_y, parent_y = only_for_gradient[member, :, component]
            bands = [_Coefficients(band_x[k], band_y[k]) for k in range(orientations)]
            parents = [_Coefficients(parent_x[k], parent_y[k]) for k in range(orientations)]
            ctx.coefficients[member, component] = (bands, parents)

            work = bank.spectrum_of(as_array(images[member, component]))
            for k, band in enumerate(bands):
                bank.write_map(work, k, band.x, band.y)
                _band_magnitude(band, band_magnitude[k])
            for k, parent in enumerate(parents):
                bank.write_map(work, orientations + k, parent.x, parent.y)
                _parent_maps(parent, _ParentMaps(parent_magnitude[k], doubled_real[k], doubled_imaginary[k]))

        coarsest = phases[:, :1, ..., bank.atlas.last_sheet].copy()
        return tuple(torch.from_numpy(maps).flatten(1, 3) for maps in (magnitudes, phases, coarsest))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        """A name that begins with `d_` is the gradient of the map with the rest of that name."""
        bank = ctx.bank
        orientations = bank.filter_count // 2
        groups = (-1, ctx.image_shape[1], orientations)
        d_magnitudes, d_phases, d_coarsest = (as_array(gradient.unflatten(1, groups)) for gradient in gradients)
        d_images = new_floats(*ctx.image_shape)
        d_coefficients = _Coefficients(*new_floats(2, bank.atlas.length))  # It serves one band after another.

        for (member, component), (bands, parents) in ctx.coefficients.items():
            d_band_magnitude, d_parent_magnitude = d_magnitudes[member, :, component]
            d_band_x, d_doubled_real, d_doubled_imaginary = d_phases[member, :, component]
            work = bank.empty_spectrum()
            for k, band in enumerate(bands):
                _band_gradient(band, d_band_magnitude[k], d_band_x[k], d_coefficients)
                d_coefficients.x[bank.atlas.last_sheet] += d_coarsest[member, 0, component, k]
                bank.add_map(work, k, d_coefficients.x, d_coefficients.y)
            for k, parent in enumerate(parents):
                d_maps = _ParentMaps(d_parent_magnitude[k], d_doubled_real[k], d_doubled_imaginary[k])
                _parent_gradient(parent, d_maps, d_coefficients)
                bank.add_map(work, orientations + k, d_coefficients.x, d_coefficients.y)
            bank.write_image(work, d_images[member, component])
        return torch.from_numpy(d_images), None


@vectorized
def _band_magnitude(band: _Coefficients, magnitude: Floats) -> None:
    for i in range(len(band.x)):
        magnitude[i] = np.sqrt(band.x[i] * band.x[i] + band.y[i] * band.y[i] + _TINY)


@vectorized
def _band_gradient(band: _Coefficients, d_magnitude: Floats, d_real: Floats, d_band: _Coefficients) -> None:
    for i in range(len(band.x)):
        x = band.x[i]
        y = band.y[i]
        radial = d_magnitude[i] / np.sqrt(x * x + y * y + _TINY)
        d_band.x[i] = radial * x + d_real[i]
        d_band.y[i] = radial * y


@vectorized
def _parent_maps(parent: _Coefficients, maps: _ParentMaps) -> None:
    for i in range(len(parent.x)):
        x = parent.x[i]
        y = parent.y[i]
        magnitude = np.sqrt(x * x + y * y + _TINY)
        inverse = _ONE / magnitude
        doubled_real = (y * y - x * x) * inverse
        doubled_imaginary = _TWO * x * y * inverse
        maps.magnitude[i] = magnitude
        maps.doubled_real[i] = doubled_real
        maps.doubled_imaginary[i] = doubled_imaginary


@vectorized
def _parent_gradient(parent: _Coefficients, d_maps: _ParentMaps, d_parent: _Coefficients) -> None:
    for i in range(len(parent.x)):
        x = parent.x[i]
        y = parent.y[i]
        d_real = d_maps.doubled_real[i]
        d_imaginary = d_maps.doubled_imaginary[i]
        inverse = _ONE / np.sqrt(x * x + y * y + _TINY)
        cos = x * inverse
        sin = y * inverse
        radial = d_maps.magnitude[i] - d_real * (sin * sin - cos * cos) - _TWO * d_imaginary * cos * sin
        d_parent.x[i] = radial * cos + _TWO * (d_imaginary * sin - d_real * cos)
        d_parent.y[i] = radial * sin + _TWO * (d_imaginary * cos + d_real * sin)
