"""How like its original a stimulus is. They are judged by their luminance. An undefined score is None."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis.matching.palette import LEVELS
from factory.synthesis.settings.base import LUMINANCE

CROP_SIDES = (32, 64, 128)
_RANDOM_CROPS = 10
_OWN_PLACE = 16  # px around the central crop that the baseline leaves out
_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
_TAPS = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
_TAPS /= _TAPS.sum()


def _luminance(images: Tensor) -> Tensor:
    """(batch, channels, height, width) to (batch, height, width)."""
    return images[:, 0] if images.shape[1] == 1 else torch.einsum("c,bcyx->byx", images.new_tensor(LUMINANCE), images)


def _blur(maps: Tensor) -> Tensor:
    """At valid positions. Shifted sums are exact on a GPU, where a convolution might use TF32."""
    for axis in -1, -2:
        length = maps.shape[axis] - len(_TAPS) + 1
        total = maps.narrow(axis, 0, length) * _TAPS[0]
        for shift, tap in enumerate(_TAPS[1:], 1):
            total.add_(maps.narrow(axis, shift, length), alpha=tap)
        maps = total
    return maps


def ms_ssim(image: Tensor, original: Tensor) -> Any:
    """Wang, Simoncelli & Bovik (2003), for (height, width) images or batches of them: a float, or a list."""
    coarsest_side = math.ceil(min(image.shape[-2:]) / 2 ** (len(_SCALE_WEIGHTS) - 1))
    if coarsest_side < len(_TAPS) or image.shape != original.shape:
        return np.full(image.shape[:-2], None).tolist()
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
        terms.append(term.mean((-2, -1)))
        pair = functional.avg_pool2d(functional.pad(pair, (0, x.shape[-1] % 2, 0, x.shape[-2] % 2), "replicate"), 2)
    return np.prod(torch.stack(terms, -1).cpu().double().clamp_min(0).numpy() ** _SCALE_WEIGHTS, -1).tolist()


def _fast_length(side: int) -> int:
    """The next with no prime factor above 5, as an FFT likes it."""
    rest = side
    for factor in 2, 3, 5:
        while rest % factor == 0:
            rest //= factor
    return side if rest == 1 else _fast_length(side + 1)


def _box_sums(values: Tensor, side: int) -> Tensor:
    """The sum over each square of that side, from a table of running sums."""
    table = functional.pad(values.cumsum(1).cumsum(2), (1, 0, 1, 0))
    return table[:, side:, side:] - table[:, side:, :-side] - table[:, :-side, side:] + table[:, :-side, :-side]


def crop_corners(shape: tuple[int, ...], side: int, random: np.random.RandomState) -> list[tuple[int, int]]:
    """The central crop, then the random ones."""
    room = np.array(shape) - side
    return [(top, left) for top, left in [room // 2, *random.randint(room + 1, size=(_RANDOM_CROPS, 2))]]


def _best_matches(crops: Tensor, spectra: Tensor, padded: tuple[int, ...], inverse_norms: Tensor) -> Tensor:
    """For each crop, its highest normalized cross-correlation over the positions that have a norm, or NaN."""
    side, (_, down, across) = crops.shape[1], inverse_norms.shape
    # Convolving with the flipped template is correlating with it. It has no mean, so the original's drops out.
    templates = crops.double() - crops.double().mean((1, 2), keepdim=True)
    templates = (templates / templates.norm(dim=(1, 2), keepdim=True)).flip(1, 2).to(inverse_norms.dtype)
    # Only the template's rows need the first transform, and only the valid rows the last.
    convolved = torch.fft.fft(torch.fft.rfft(templates, padded[1]), padded[0], 1).mul_(spectra)
    rows = torch.fft.ifft(convolved, dim=1)[:, side - 1 : side - 1 + down]
    products = torch.fft.irfft(rows, padded[1])[:, :, side - 1 : side - 1 + across]
    # No correlation is as low as -2, so that marks the positions that do not count.
    best = torch.where(inverse_norms > 0, products * inverse_norms, -2).amax((1, 2))
    return torch.where((best > -2) & (crops.amax((1, 2)) > crops.amin((1, 2))), best.clamp(-1, 1), torch.nan)


class Scorer:
    """Holds what the stimuli of some originals share. A batch takes as many operators as one image does."""

    def __init__(self, originals: Tensor) -> None:
        self._originals = originals = _luminance(originals)
        shape = originals.shape[1:]
        self._padded = tuple(_fast_length(side) for side in shape)
        levels, inverse_norms = (originals * LEVELS).round().long(), {}
        for side in (side for side in CROP_SIDES if side <= min(shape)):
            # Integer sums tell exactly which positions are flat.
            spread = side**2 * _box_sums(levels**2, side) - _box_sums(levels, side) ** 2
            inverse_norms[side] = torch.where(spread > 0, side * LEVELS / spread.double().sqrt(), 0)
        # Single precision is twice as fast, and is good to 1e-5 unless some position is almost flat.
        faintest = max((float(inverse.max()) for inverse in inverse_norms.values()), default=0)
        dtype = torch.float32 if faintest < 20 else torch.float64
        self._inverse_norms = {side: inverse.to(dtype) for side, inverse in inverse_norms.items()}
        centered = originals.double() - originals.mean((1, 2), keepdim=True)
        self._spectra = torch.fft.rfft2(centered.to(dtype), self._padded)
        self._baselines = {side: self._self_similarity(side) for side in self._inverse_norms}

    def _self_similarity(self, side: int) -> Tensor:
        top, left = ((length - side) // 2 for length in self._originals.shape[1:])
        elsewhere = self._inverse_norms[side].clone()
        elsewhere[:, *(slice(max(0, at - _OWN_PLACE), at + _OWN_PLACE + 1) for at in (top, left))] = 0
        crops = self._originals[:, top : top + side, left : left + side]
        return _best_matches(crops, self._spectra, self._padded, elsewhere)

    def __call__(
        self, images: Tensor, which: Tensor, randoms: Sequence[np.random.RandomState]
    ) -> list[dict[str, float | None]]:
        """`which` numbers each image's original."""
        images, spectra, found = _luminance(images), self._spectra[which], {}
        found["mean_luminance"] = images.mean((1, 2)).tolist()
        found["rms_contrast"] = images.std((1, 2), correction=0).tolist()
        members = torch.arange(len(images), device=images.device)
        for side, inverse_norms in self._inverse_norms.items():
            if side > min(images.shape[1:]):
                continue
            corners = which.new_tensor([crop_corners(images.shape[1:], side, random) for random in randoms])
            every_crop, inverse_norms = images.unfold(1, side, 1).unfold(2, side, 1), inverse_norms[which]
            matches = [
                _best_matches(every_crop[members, tops, lefts], spectra, self._padded, inverse_norms)
                for tops, lefts in corners.permute(1, 2, 0)
            ]
            found[f"xcorr_{side}"] = torch.stack(matches).nanmean(0).tolist()
            found[f"self_xcorr_{side}"] = self._baselines[side][which].tolist()
        names = [f"{prefix}xcorr_{side}" for prefix in ("", "self_") for side in CROP_SIDES]
        return [
            {"ms_ssim": similarity, **dict.fromkeys(names)}
            | {name: values[index] for name, values in found.items() if not math.isnan(values[index])}
            for index, similarity in enumerate(ms_ssim(images, self._originals[which]))
        ]
