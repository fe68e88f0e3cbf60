"""The complex steerable pyramid, and the maps that Portilla & Simoncelli (2000) derive from it.

Level 0 is the finest. The original's values grow fourfold at each level; these keep the image's units throughout.
"""

import math

import torch
from torch import Tensor, fft

from factory.synthesis import kernels
from factory.synthesis.pyramid.filter_bank import FilterBank
from factory.synthesis.settings.parameters import Size


def _frequencies(grid: Size) -> tuple[Tensor, Tensor]:
    """Octaves above Nyquist, and direction."""
    fy, fx = (2 * fft.fftfreq(side, dtype=torch.float64) for side in grid)
    return torch.hypot(fy[:, None], fx).clamp_min(1e-9).log2(), torch.atan2(fy[:, None], fx)


def _high(octave: Tensor) -> Tensor:
    return torch.sin(math.pi / 2 * (octave + 1).clamp(0, 1))


def _low(octave: Tensor) -> Tensor:
    return _high(-1 - octave)


def _one_sided(direction: Tensor, orientations: int) -> Tensor:
    order = orientations - 1
    gain = 2 * math.sqrt(4**order / (orientations * math.comb(2 * order, order)))
    turns = math.pi / orientations * torch.arange(orientations, dtype=torch.float64)
    return gain * torch.cos(direction - turns[:, None, None]).clamp_min(0) ** order


def halve(spectrum: Tensor) -> Tensor:
    """The frequencies that the next level's grid holds."""
    for axis in -2, -1:
        kept = spectrum.shape[axis] // 4
        low, _, high = spectrum.split([kept, 2 * kept, kept], axis)
        spectrum = torch.cat([low, high], axis)
    return spectrum


def double(spectrum: Tensor) -> Tensor:
    """The transpose of `halve`."""
    for axis in -1, -2:
        low, high = spectrum.chunk(2, axis)
        spectrum = torch.cat([low, torch.zeros_like(spectrum), high], axis)
    return spectrum


def band_maps(images: Tensor, bank: FilterBank) -> tuple[Tensor, Tensor, Tensor]:
    """Given the bank of the bands and then of their parents: the magnitudes of all, and the maps that hold phase.

    Those are the bands' real parts, then the real and the imaginary parts of the parents with their phase doubled.
    Within each of these groups, one component's orientations follow another's. The third result is the last sheet of
    the real parts.
    """
    if kernels.can_take(images):
        from factory.synthesis.pyramid.band_kernel import BandMaps

        return BandMaps.apply(images, bank)
    bands = bank(images.flatten(0, 1)).unflatten(2, (2, -1)).unflatten(0, images.shape[:2]).movedim(1, 3).flatten(2, 4)
    coarsest = slice(bank.atlas.starts[-1], bank.atlas.end)
    magnitudes = ((bands * bands).sum(1) + 1e-24).sqrt()
    (real, x), (_, y), (_, length) = (part.chunk(2, 1) for part in (*bands.unbind(1), magnitudes))
    # The original measures phase from the imaginary axis, which flips the sign of the real part. With
    # x² + y² = length², the doubled parents are (y² - x², 2xy) / length.
    twice = 2 * x / length
    return magnitudes, torch.cat([real, length - twice * x, twice * y], 1), real[..., coarsest]


class Level:
    """The masks of one grid, in double precision on the CPU."""

    def __init__(self, grid: Size, orientations: int, has_parents: bool) -> None:
        self.grid, self._orientations = grid, orientations
        octave, self._direction = _frequencies(grid)
        self.high, self.low, self.residual = _high(octave), _low(octave), _low(octave + 1)
        self.ring = self.low * _high(octave + 1)
        self._parent_ring = has_parents * self.residual * _high(octave + 2)

    def bands(self) -> Tensor:
        """The masks of the bands, and then of their parents."""
        wedges = _one_sided(self._direction, self._orientations)
        bands = torch.cat([self.ring * wedges, self._parent_ring * wedges])
        return torch.where(bands > 1e-9, bands, 0)  # denormals are slow


def levels(frame: Size, scales: int, orientations: int) -> list[Level]:
    """One for each scale, and one for the low-pass residual."""
    return [
        Level(Size(frame.height >> level, frame.width >> level), orientations, level < scales - 1)
        for level in range(scales + 1)
    ]
