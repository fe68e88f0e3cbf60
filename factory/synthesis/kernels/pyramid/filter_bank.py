"""A bank of filters in the frequency domain, applied one filter at a time so that its map stays in the cache."""

import torch
from torch import Tensor

from factory.synthesis.geometry.filter_masks import FilterMasks
from factory.synthesis.kernels.pyramid.masked_fft import (
    NO_IMAGINARY_PART,
    PackedMask,
    Workspace,
    add_map_to_spectrum,
    new_workspace,
    pack_mask,
    spectrum_to_map,
)
from factory.synthesis.kernels.toolkit.arrays import Floats, as_array, new_floats


class FilterBankKernel:
    """Equals `pyramid.filter_bank.PlainFilterBank`."""

    def __init__(self, masks: FilterMasks) -> None:
        self.grid = masks.grid
        self.atlas = masks.atlas
        self._parts = masks.parts
        self._factor = masks.factor / (self.grid.height * self.grid.width)
        stacks = masks.stacks if masks.is_complex else [_one_sided(stack) for stack in masks.stacks]

        self._filters: list[list[PackedMask]] = []  # Each filter has a mask for each sheet.
        for index in range(len(stacks[0])):
            sheets = zip(stacks, masks.columns, strict=True)
            self._filters.append([pack_mask(stack[index], columns, self.grid) for stack, columns in sheets])

        # The image itself is transformed only for the fy that some filter passes.
        needed = torch.zeros(self.grid)
        for stack in stacks:
            height = stack.shape[1]
            fy = torch.fft.fftfreq(height, 1 / height).round().long()
            is_passed = stack.any(2).any(0)
            needed[fy[is_passed]] = 1
        self._image_mask = pack_mask(needed, range(self.grid.width), self.grid)

    @property
    def filter_count(self) -> int:
        return len(self._filters)

    def apply(self, images: Tensor) -> Tensor:
        result = new_floats(len(images), self._parts, self.filter_count, self.atlas.length)
        for image, maps in zip(as_array(images), result, strict=True):
            work = self.spectrum_of(image)
            for index in range(self.filter_count):
                self.write_map(work, index, *maps[:, index])
        return torch.from_numpy(result)

    def transposed(self, maps: Tensor) -> Tensor:
        result = new_floats(len(maps), *self.grid)
        for own_maps, image in zip(as_array(maps), result, strict=True):
            work = self.empty_spectrum()
            for index in range(self.filter_count):
                self.add_map(work, index, *own_maps[:, index])
            self.write_image(work, image)
        return torch.from_numpy(result)

    def empty_spectrum(self) -> Workspace:
        """Each member of a batch gets a new one, so that no NaN can pass from one to the next."""
        return new_workspace(self.grid)

    def spectrum_of(self, image: Floats) -> Workspace:
        work = self.empty_spectrum()
        add_map_to_spectrum(work, self._image_mask, 1 + 0j, image.ravel(), NO_IMAGINARY_PART)
        return work

    def write_map(self, work: Workspace, index: int, real: Floats, imaginary: Floats = NO_IMAGINARY_PART) -> None:
        """Fills the atlas of one filter's response, given the image's spectrum."""
        for start, mask in zip(self.atlas.starts, self._filters[index], strict=True):
            spectrum_to_map(work, mask, self._factor, real[start:], imaginary[start:])
        real[self.atlas.end :] = 0
        imaginary[self.atlas.end :] = 0

    def add_map(self, work: Workspace, index: int, real: Floats, imaginary: Floats = NO_IMAGINARY_PART) -> None:
        """The transpose of `write_map`."""
        for start, mask in zip(self.atlas.starts, self._filters[index], strict=True):
            add_map_to_spectrum(work, mask, self._factor.conjugate(), real[start:], imaginary[start:])

    def write_image(self, work: Workspace, image: Floats) -> None:
        """The transpose of `spectrum_of`."""
        spectrum_to_map(work, self._image_mask, 1 + 0j, image.ravel(), NO_IMAGINARY_PART)


def _one_sided(masks: Tensor) -> Tensor:
    """A real map needs only half of the frequencies, if those between 0 and Nyquist count twice."""
    nyquist = masks.shape[-2] // 2
    counts = torch.zeros(masks.shape[-2], dtype=torch.long)
    counts[: nyquist + 1] = 1
    counts[1:nyquist] = 2
    return masks * counts[:, None]
