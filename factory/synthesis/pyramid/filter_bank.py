"""Linear filters that each keep the frequencies of a coarser grid, with their transpose."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, fft
from torch.nn import functional

from factory.synthesis import kernels
from factory.synthesis.pyramid.atlas import Atlas, joined
from factory.synthesis.settings.parameters import Size

if TYPE_CHECKING:
    from factory.synthesis.pyramid.fourier_kernel import BankKernel


def frequencies(side: int) -> Tensor:
    """Whole cycles across a side, in the order of an FFT."""
    return (torch.arange(side) + side // 2) % side - side // 2


class FilterBank:
    """Takes (batch, height, width) images on `grid` to an atlas of (batch, part, filter, length).

    `masks` holds a real (filter, height, width) stack for each sheet. The parts are real and imaginary, after a
    multiplication by `turn`. Without a `turn` the masks must be symmetric, and there is only the real part.
    With `columns`, each sheet keeps only those, which start at a multiple of 16.
    """

    def __init__(
        self,
        grid: Size,
        masks: Sequence[Tensor],
        like: Tensor,
        turn: complex | None = None,
        columns: Sequence[range] | None = None,
    ) -> None:
        self.grid, self.masks, self._like = grid, masks, like
        self.parts, self.turn = (1, 1 + 0j) if turn is None else (2, turn)
        self.columns = columns or [range(mask.shape[2]) for mask in masks]
        self.atlas = Atlas([Size(mask.shape[1], len(some)) for mask, some in zip(masks, self.columns, strict=True)])
        self._spectra = Atlas([Size(*mask.shape[1:]) for mask in masks])

    def __call__(self, images: Tensor) -> Tensor:
        return _Filtered.apply(images, self)

    def apply(self, images: Tensor) -> Tensor:
        """Without a gradient."""
        if kernels.can_take(images):
            return self.kernel.apply(images)
        places, masks = self._tables
        spectra = fft.fft2(images, norm="forward").flatten(1).index_select(1, places)[:, None] * masks
        sheets = zip(self._spectra.split(spectra), self.columns, strict=True)
        maps = joined([fft.ifft2(sheet, norm="forward")[..., some.start : some.stop] for sheet, some in sheets])
        return torch.view_as_real(maps).movedim(3, 1)[:, : self.parts]

    def transposed(self, maps: Tensor) -> Tensor:
        if kernels.can_take(maps):
            return self.kernel.transposed(maps)
        places, masks = self._tables
        sheets = self.atlas.split(torch.complex(*maps.unbind(1)) if self.parts == 2 else maps[:, 0].to(masks.dtype))
        for index, (some, grid) in enumerate(zip(self.columns, self._spectra.grids, strict=True)):
            if len(some) < grid.width:
                sheets[index] = functional.pad(sheets[index], (some.start, grid.width - some.stop))
        spectra = torch.view_as_real(torch.linalg.vecdot(masks, joined([fft.fft2(sheet) for sheet in sheets]), dim=-2))
        total = spectra.new_zeros(len(maps), self.grid.height * self.grid.width, 2).index_add_(1, places, spectra)
        return fft.ifft2(torch.view_as_complex(total).unflatten(1, self.grid)).real

    @cached_property
    def _tables(self) -> tuple[Tensor, Tensor]:
        """Where each frequency of the atlas lies in the image's spectrum, and the masks as an atlas."""
        height, width = self.grid
        places = [(frequencies(h) % height)[:, None] * width + frequencies(w) % width for h, w in self._spectra.grids]
        masks = joined(self.masks).to(self._like.dtype) * self.turn
        return joined(places).to(self._like.device), masks.to(self._like.device)

    @cached_property
    def kernel(self) -> "BankKernel":
        from factory.synthesis.pyramid.fourier_kernel import BankKernel

        return BankKernel(self.grid, self.atlas, self.masks, self.columns, self.parts, self.turn)


class _Filtered(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, bank: FilterBank) -> Tensor:
        ctx.bank = bank
        return bank.apply(images)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return ctx.bank.transposed(gradients[0]), None
