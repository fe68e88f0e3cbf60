"""How well crops match somewhere in an original, by normalized cross-correlation. A high value reveals copying.

Images are (batch, height, width) in 0..1. A position is that of a crop's top left corner.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis.matching.palette import WHITE

CROP_SIDES = (32, 64, 128)
_RANDOM_CROPS = 10
_OWN_NEIGHBORHOOD = 16  # the baseline does not look for a crop within this many pixels of its own position
# Single precision is twice as fast. It is good to 1e-5 unless a position is almost flat, and so exceeds this.
_LARGEST_INVERSE_NORM_IN_FLOAT32 = 20
_NO_MATCH = -2  # lower than any correlation


def crop_corners(shape: tuple[int, ...], side: int, random: np.random.RandomState) -> list[tuple[int, int]]:
    """The (top, left) of the central crop, and then of the random ones."""
    last_corner = np.array(shape) - side
    central = last_corner // 2
    others = random.randint(last_corner + 1, size=(_RANDOM_CROPS, 2))
    return [(top, left) for top, left in [central, *others]]


class CropMatcher:
    """Looks for crops in some originals. A batch takes as many operators as one image does."""

    def __init__(self, originals: Tensor) -> None:
        height, width = originals.shape[1:]
        self._originals = originals
        self._fft_shape = (_fast_fft_length(height), _fast_fft_length(width))
        self.sides = [side for side in CROP_SIDES if side <= min(height, width)]

        levels = (originals * WHITE).round().long()
        inverse_norms = {side: _inverse_norms(levels, side) for side in self.sides}
        largest = max((float(values.max()) for values in inverse_norms.values()), default=0)
        dtype = torch.float32 if largest < _LARGEST_INVERSE_NORM_IN_FLOAT32 else torch.float64
        self._inverse_norms = {side: values.to(dtype) for side, values in inverse_norms.items()}

        centered = originals.double() - originals.mean((1, 2), keepdim=True)
        self._spectra = torch.fft.rfft2(centered.to(dtype), self._fft_shape)

    def mean_match(self, images: Tensor, original_index: Tensor, side: int, corners: Tensor) -> Tensor:
        """For each image, the mean over its crops of their best match in its original. Flat crops do not count.

        `original_index` is (batch,), and `corners` is (batch, crops, top or left).
        """
        spectra = self._spectra[original_index]
        inverse_norms = self._inverse_norms[side][original_index]
        crops_by_position = images.unfold(1, side, 1).unfold(2, side, 1)
        members = torch.arange(len(images), device=images.device)
        matches = []
        for tops, lefts in corners.permute(1, 2, 0):
            crops = crops_by_position[members, tops, lefts]
            matches.append(self._best_matches(crops, spectra, inverse_norms))
        return torch.stack(matches).nanmean(0)

    def self_match(self, side: int) -> Tensor:
        """The baseline of each original: the best match of its own central crop elsewhere in it."""
        height, width = self._originals.shape[1:]
        top = (height - side) // 2
        left = (width - side) // 2
        crops = self._originals[:, top : top + side, left : left + side]

        near_rows = slice(max(0, top - _OWN_NEIGHBORHOOD), top + _OWN_NEIGHBORHOOD + 1)
        near_columns = slice(max(0, left - _OWN_NEIGHBORHOOD), left + _OWN_NEIGHBORHOOD + 1)
        inverse_norms = self._inverse_norms[side].clone()
        inverse_norms[:, near_rows, near_columns] = 0
        return self._best_matches(crops, self._spectra, inverse_norms)

    def _best_matches(self, crops: Tensor, spectra: Tensor, inverse_norms: Tensor) -> Tensor:
        """Each crop's highest correlation, over the positions whose inverse norm is not 0.

        It is NaN for a flat crop, or if there is no such position.
        """
        side = crops.shape[1]
        fft_height, fft_width = self._fft_shape
        _, row_count, column_count = inverse_norms.shape

        # The template has a mean of zero, so the original's local mean drops out of their product.
        centered = crops.double() - crops.double().mean((1, 2), keepdim=True)
        templates = centered / centered.norm(dim=(1, 2), keepdim=True)
        # Convolving with the flipped template is correlating with it.
        flipped = templates.flip(1, 2).to(inverse_norms.dtype)
        # The axes are transformed one at a time: only the template's rows need the first transform, and only the
        # valid rows need the last.
        template_spectra = torch.fft.fft(torch.fft.rfft(flipped, fft_width), fft_height, dim=1)
        rows = torch.fft.ifft(template_spectra.mul_(spectra), dim=1)
        valid_rows = rows.narrow(1, side - 1, row_count)
        products = torch.fft.irfft(valid_rows, fft_width).narrow(2, side - 1, column_count)

        best = torch.where(inverse_norms > 0, products * inverse_norms, _NO_MATCH).amax((1, 2))
        has_contrast = crops.amax((1, 2)) > crops.amin((1, 2))
        return torch.where((best > _NO_MATCH) & has_contrast, best.clamp(-1, 1), torch.nan)


def _inverse_norms(levels: Tensor, side: int) -> Tensor:
    """For the crop at each position of 16-bit images, 1 over its norm in 0..1 without its mean, or 0 if it is flat."""
    # Sums of integers tell exactly which crops are flat. This is the squared norm, times the number of pixels.
    scaled_variance = side**2 * _box_sums(levels**2, side) - _box_sums(levels, side) ** 2
    return torch.where(scaled_variance > 0, side * WHITE / scaled_variance.double().sqrt(), 0)


def _box_sums(values: Tensor, side: int) -> Tensor:
    """The sum over each square of that side, from a summed-area table."""
    table = functional.pad(values.cumsum(1).cumsum(2), (1, 0, 1, 0))
    return table[:, side:, side:] - table[:, side:, :-side] - table[:, :-side, side:] + table[:, :-side, :-side]


def _fast_fft_length(length: int) -> int:
    """The first length from this one on with no prime factor above 5. SciPy has this, but synthesis runs without it."""
    remainder = length
    for factor in 2, 3, 5:
        while remainder % factor == 0:
            remainder //= factor
    return length if remainder == 1 else _fast_fft_length(length + 1)
