"""Linear filters that each keep the frequencies of a coarser grid, with their transpose."""

from functools import cached_property

import torch
from torch import Tensor, fft
from torch.nn import functional

from factory.synthesis import kernels
from factory.synthesis.geometry.atlas import Atlas, join_sheets
from factory.synthesis.geometry.filter_masks import FilterMasks
from factory.synthesis.linear_maps import apply_with_gradient
from factory.synthesis.settings.parameters import Size


class FilterBank:
    """Takes (batch, height, width) images to an atlas of (batch, real or imaginary part, filter, length).

    The images have the type and the device of `like`.
    """

    def __init__(self, masks: FilterMasks, like: Tensor) -> None:
        self.atlas = masks.atlas
        self._masks = masks
        self._like = like

    def __call__(self, images: Tensor) -> Tensor:
        return apply_with_gradient(self.apply, self.transposed, images)

    def apply(self, images: Tensor) -> Tensor:
        """The same as calling the bank, but without a gradient."""
        if kernels.can_take(images):
            return self.kernel.apply(images)
        return self._plain.apply(images)

    def transposed(self, maps: Tensor) -> Tensor:
        if kernels.can_take(maps):
            return self.kernel.transposed(maps)
        return self._plain.transposed(maps)

    @cached_property
    def kernel(self) -> "kernels.FilterBankKernel":
        return kernels.FilterBankKernel(self._masks)

    @cached_property
    def _plain(self) -> "PlainFilterBank":
        return PlainFilterBank(self._masks, self._like)


class PlainFilterBank:
    """The bank in plain PyTorch: an FFT, the masks, and an inverse FFT on each sheet's grid."""

    def __init__(self, masks: FilterMasks, like: Tensor) -> None:
        self._masks = masks
        self._spectra = Atlas([Size(*stack.shape[1:]) for stack in masks.stacks])
        indices = [_indices_in_spectrum(grid, masks.grid) for grid in self._spectra.grids]
        self._indices = join_sheets(indices).to(like.device)
        self._gains = (join_sheets(masks.stacks).to(like.dtype) * masks.factor).to(like.device)

    def apply(self, images: Tensor) -> Tensor:
        spectrum = fft.fft2(images, norm="forward").flatten(1)
        masked = spectrum.index_select(1, self._indices)[:, None] * self._gains
        responses = []
        for sheet, columns in zip(self._spectra.split(masked), self._masks.columns, strict=True):
            responses.append(fft.ifft2(sheet, norm="forward")[..., columns.start : columns.stop])
        parts = torch.view_as_real(join_sheets(responses)).movedim(3, 1)
        return parts[:, : self._masks.parts]

    def transposed(self, maps: Tensor) -> Tensor:
        masks = self._masks
        responses = torch.complex(*maps.unbind(1)) if masks.is_complex else maps[:, 0].to(self._gains.dtype)
        spectra = []
        for sheet, columns, grid in zip(masks.atlas.split(responses), masks.columns, self._spectra.grids, strict=True):
            if len(columns) < grid.width:
                sheet = functional.pad(sheet, (columns.start, grid.width - columns.stop))
            spectra.append(fft.fft2(sheet))
        summed_over_filters = torch.view_as_real(torch.linalg.vecdot(self._gains, join_sheets(spectra), dim=-2))
        spectrum = summed_over_filters.new_zeros(len(maps), masks.grid.height * masks.grid.width, 2)
        spectrum.index_add_(1, self._indices, summed_over_filters)
        return fft.ifft2(torch.view_as_complex(spectrum).unflatten(1, masks.grid)).real


def _frequencies(side: int) -> Tensor:
    """Whole cycles across a side, in the order of an FFT."""
    return (torch.arange(side) + side // 2) % side - side // 2


def _indices_in_spectrum(grid: Size, image_grid: Size) -> Tensor:
    """Where each frequency of a coarser `grid` lies in the flattened spectrum of the image."""
    rows = _frequencies(grid.height) % image_grid.height
    columns = _frequencies(grid.width) % image_grid.width
    return rows[:, None] * image_grid.width + columns
