"""How like its original a stimulus is. They are judged by their luminance. An undefined score is None."""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis.matching import LEVELS
from factory.synthesis.setting import LUMINANCE

CROP_SIDES = (32, 64, 128)
_RANDOM_CROPS = 10
_OWN_PLACE = 16  # px around the central crop that the baseline leaves out
_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
_TAPS = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
_TAPS /= _TAPS.sum()


def _luminance(image: Tensor) -> Tensor:
    """(channels, height, width) to (height, width)."""
    return image[0] if len(image) == 1 else torch.tensordot(image.new_tensor(LUMINANCE), image, 1)


def _blur(maps: Tensor) -> Tensor:
    """At valid positions. Shifted sums are exact on a GPU, where a convolution might use TF32."""
    for axis in -1, -2:
        length = maps.shape[axis] - len(_TAPS) + 1
        total = maps.narrow(axis, 0, length) * _TAPS[0]
        for shift, tap in enumerate(_TAPS[1:], 1):
            total.add_(maps.narrow(axis, shift, length), alpha=tap)
        maps = total
    return maps


def ms_ssim(image: Tensor, original: Tensor) -> float | None:
    """Wang, Simoncelli & Bovik (2003), for two (height, width) images."""
    coarsest_side = math.ceil(min(image.shape) / 2 ** (len(_SCALE_WEIGHTS) - 1))
    if coarsest_side < len(_TAPS):
        return None
    # Centering keeps the variances, which are differences of large sums, exact enough in single precision.
    pair, terms = torch.stack([image, original]).float() - 0.5, []
    for scale in range(len(_SCALE_WEIGHTS)):
        x, y = pair
        # Contrast and structure count at every scale, and luminance only at the coarsest.
        mean_x, mean_y, squares, product = (_blur(part) for part in (x, y, x * x + y * y, x * y))
        term = (2 * (product - mean_x * mean_y) + 0.03**2) / (squares - mean_x**2 - mean_y**2 + 0.03**2)
        if scale == len(_SCALE_WEIGHTS) - 1:
            mean_x, mean_y = mean_x + 0.5, mean_y + 0.5
            term = term * (2 * mean_x * mean_y + 0.01**2) / (mean_x**2 + mean_y**2 + 0.01**2)
        terms.append(term.mean())
        pair = functional.avg_pool2d(functional.pad(pair, (0, x.shape[1] % 2, 0, x.shape[0] % 2), "replicate"), 2)
    return float(np.prod(torch.stack(terms).cpu().double().clamp_min(0).numpy() ** _SCALE_WEIGHTS))


def _fast_length(side: int) -> int:
    """The next with no prime factor above 5, as an FFT likes it."""
    rest = side
    for factor in 2, 3, 5:
        while rest % factor == 0:
            rest //= factor
    return side if rest == 1 else _fast_length(side + 1)


def _box_sums(values: Tensor, side: int) -> Tensor:
    """The sum over each square of that side, from a table of running sums."""
    table = functional.pad(values.cumsum(0).cumsum(1), (1, 0, 1, 0))
    return table[side:, side:] - table[side:, :-side] - table[:-side, side:] + table[:-side, :-side]


def crop_corners(shape: tuple[int, ...], side: int, random: np.random.RandomState) -> list[tuple[int, int]]:
    """The central crop, then the random ones."""
    room = np.array(shape) - side
    return [(top, left) for top, left in [room // 2, *random.randint(room + 1, size=(_RANDOM_CROPS, 2))]]


class Scorer:
    """Holds what the stimuli of one original share. Images are (channels, height, width) in 0..1."""

    def __init__(self, original: Tensor) -> None:
        self._original = original = _luminance(original)
        self._sides = [side for side in CROP_SIDES if side <= min(original.shape)]
        self._padded = tuple(_fast_length(side) for side in original.shape)
        levels = (original * LEVELS).round().long()
        # Integer sums tell exactly which positions are flat.
        spreads = {side: side**2 * _box_sums(levels**2, side) - _box_sums(levels, side) ** 2 for side in self._sides}
        self._inverse_norms = {
            side: torch.where(spread > 0, side * LEVELS / spread.double().sqrt(), 0) for side, spread in spreads.items()
        }
        # Single precision is twice as fast, and is good to 1e-5 unless some position is almost flat.
        faintest = max((float(inverse.max()) for inverse in self._inverse_norms.values()), default=0)
        self._dtype = torch.float32 if faintest < 20 else torch.float64
        self._inverse_norms = {side: inverse.to(self._dtype) for side, inverse in self._inverse_norms.items()}
        self._spectrum = torch.fft.rfft2((original.double() - original.mean()).to(self._dtype), self._padded)

    def _best_match(self, image: Tensor, corner: tuple[int, int], side: int, inverse_norms: Tensor) -> Tensor:
        """The highest normalized cross-correlation over the positions with a norm, or NaN."""
        crop = image[corner[0] : corner[0] + side, corner[1] : corner[1] + side].double()
        template = crop - crop.mean()
        # Convolving with the flipped template is correlating with it. It has no mean, so the original's drops out.
        template = (template / template.norm()).flip(0, 1).to(self._dtype)
        # Only the template's rows need the first transform, and only the valid rows the last.
        spectrum = torch.fft.fft(torch.fft.rfft(template, self._padded[1]), self._padded[0], 0).mul_(self._spectrum)
        rows = torch.fft.ifft(spectrum, dim=0)[side - 1 : image.shape[0]]
        products = torch.fft.irfft(rows, self._padded[1])[:, side - 1 : image.shape[1]]
        # No correlation is as low as -2, so that marks the positions that do not count.
        best = torch.where(inverse_norms > 0, products * inverse_norms, -2).max()
        return torch.where((best > -2) & (crop.max() > crop.min()), best.clamp(-1, 1), torch.nan)

    @cached_property
    def _baselines(self) -> dict[int, Tensor]:
        baselines = {}
        for side in self._sides:
            top, left = ((length - side) // 2 for length in self._original.shape)
            elsewhere = self._inverse_norms[side].clone()
            elsewhere[tuple(slice(max(0, at - _OWN_PLACE), at + _OWN_PLACE + 1) for at in (top, left))] = 0
            baselines[side] = self._best_match(self._original, (top, left), side, elsewhere)
        return baselines

    def __call__(self, image: Tensor, random: np.random.RandomState) -> dict[str, float | None]:
        image = _luminance(image)
        found = {f"self_xcorr_{side}": value for side, value in self._baselines.items()}
        for side in self._sides:
            corners = crop_corners(image.shape, side, random)
            matches = [self._best_match(image, corner, side, self._inverse_norms[side]) for corner in corners]
            found[f"xcorr_{side}"] = torch.stack(matches).nanmean()
        scores: dict[str, float | None] = {"ms_ssim": ms_ssim(image, self._original)}
        for name in (f"{prefix}xcorr_{side}" for prefix in ("", "self_") for side in CROP_SIDES):
            scores[name] = float(found[name]) if name in found and not found[name].isnan() else None
        return scores
