"""The complex steerable pyramid, and the maps that Portilla & Simoncelli (2000) derive from it.

Level 0 is the finest. The original's values grow fourfold at each level; these keep the image's units throughout.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, fft

from factory.synthesis import kernels
from factory.synthesis.parameters import Size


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


def analyze(images: Tensor) -> Tensor:
    return fft.fft2(images, norm="forward")


def filtered(spectrum: Tensor, mask: Tensor | float = 1.0) -> Tensor:
    """The real image under a symmetric mask, which covers the non-negative columns."""
    return fft.irfft2(spectrum[..., : spectrum.shape[-1] // 2 + 1] * mask, spectrum.shape[-2:], norm="forward")


def band_maps(spectrum: Tensor, masks: Tensor, orientations: int) -> tuple[Tensor, Tensor]:
    """Given the masks of the bands and then of their parents: the magnitudes of all, and the maps that hold phase.

    Those are the bands' real parts, then the real and the imaginary parts of the parents with their phase doubled.
    """
    if kernels.can_take(spectrum):
        from factory.synthesis.pyramid.band_kernel import BandMaps

        return BandMaps.apply(spectrum, masks, orientations)
    x, y = torch.view_as_real(fft.ifft2(spectrum[:, None] * masks, norm="forward")).unbind(-1)
    magnitudes = (x * x + y * y + 1e-24).sqrt()
    real, x, y, length = x[:, :orientations], x[:, orientations:], y[:, orientations:], magnitudes[:, orientations:]
    # The original measures phase from the imaginary axis, which flips the sign of the real part.
    return magnitudes, torch.cat([real, (y * y - x * x) / length, 2 * x * y / length], 1)


class Level:
    """The masks of one grid. Each method takes the image's spectrum, halved to this grid."""

    def __init__(self, grid: Size, orientations: int, has_parents: bool, like: Tensor) -> None:
        self.grid, self.orientations, self.has_parents = grid, orientations, has_parents
        octave, direction = _frequencies(grid)
        radial = [_low(octave + step) * _high(octave + step + 1) for step in range(1 + has_parents)]
        bands = torch.cat([ring * _one_sided(direction, orientations) for ring in radial])
        self._bands = torch.where(bands > 1e-9, bands, 0).to(like)  # denormals are slow
        self.band_power = (bands[:orientations] ** 2).to(like)
        self.high, self.ring, self.low = (mask.to(like) for mask in (_high(octave), radial[0], _low(octave)))
        self._half = slice(0, grid.width // 2 + 1)
        self._residual = _low(octave + 1)[:, self._half].to(like)

    def highpass(self, spectrum: Tensor) -> Tensor:
        return filtered(spectrum, self.high[:, self._half])

    def lowpass(self, spectrum: Tensor, passes: int = 2) -> Tensor:
        """The partial reconstruction, or with one pass the low-pass residual."""
        return filtered(spectrum, self.low[:, self._half] ** passes)

    def maps(self, spectrum: Tensor) -> tuple[Tensor, Tensor]:
        magnitudes, phases = band_maps(spectrum * (-1j) ** (self.orientations - 1), self._bands, self.orientations)
        if not self.has_parents:  # the low-pass residual and its four shifts stand in for them
            residual = filtered(spectrum, self._residual)[:, None]
            shifts = [residual.roll(shift, axis) for axis in (3, 2) for shift in (1, -1)]
            phases = torch.cat([phases, residual, *shifts], 1)
        return magnitudes, phases


def levels(frame: Size, scales: int, orientations: int, like: Tensor) -> list[Level]:
    """One for each scale, and one for the low-pass residual."""
    return [
        Level(Size(frame.height >> level, frame.width >> level), orientations, level < scales - 1, like)
        for level in range(scales + 1)
    ]


def spectra(images: Tensor, count: int) -> Iterator[Tensor]:
    spectrum = analyze(images)
    yield spectrum
    for _ in range(count - 1):
        spectrum = halve(spectrum)
        yield spectrum
