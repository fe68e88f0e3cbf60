"""The complex steerable pyramid, and the maps that Portilla & Simoncelli (2000) derive from it.

Level 0 is the finest. A band's parent is the band of the same orientation on the next coarser level, sampled on the
band's own grid. In the authors' software, values grow fourfold at each level; here they keep the image's units.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, fft

from factory.synthesis import kernels
from factory.synthesis.pyramid.filter_bank import FilterBank
from factory.synthesis.settings.parameters import Size


class Level:
    """The masks of one grid, in double precision on the CPU. They are in the order of an FFT."""

    def __init__(
        self, grid: Size, orientations: int, has_parents: bool, nominal_sides: tuple[float, float] | None = None
    ) -> None:
        """If the frame does not halve evenly, `nominal_sides` are the exact ones that the grid rounds up."""
        self.grid = grid
        self._orientations = orientations
        octave, self._direction = _polar_frequencies(grid, nominal_sides or grid)
        self.high = _high_pass(octave)
        self.low = _low_pass(octave)
        self.residual = _low_pass(octave + 1)  # This is what passes on to the next level.
        self.ring = self.low * _high_pass(octave + 1)
        self._parent_ring = self.residual * _high_pass(octave + 2) if has_parents else torch.zeros_like(octave)

    def bands(self) -> Tensor:
        """The masks of the bands, and then those of their parents."""
        wedges = _wedges(self._direction, self._orientations)
        bands = torch.cat([self.ring * wedges, self._parent_ring * wedges])
        return torch.where(bands > 1e-9, bands, 0)  # Denormal numbers are slow.


def levels(frame: Size, scales: int, orientations: int) -> list[Level]:
    """One level for each scale, and one for the low-pass residual."""
    result = []
    for level in range(scales + 1):
        grid = Size(frame.height >> level, frame.width >> level)
        result.append(Level(grid, orientations, has_parents=level < scales - 1))
    return result


def _polar_frequencies(grid: Size, nominal_sides: tuple[float, float]) -> tuple[Tensor, Tensor]:
    """Each frequency's octaves above Nyquist, and its direction."""
    nominal_height, nominal_width = nominal_sides
    fy = 2 * grid.height / nominal_height * fft.fftfreq(grid.height, dtype=torch.float64)[:, None]
    fx = 2 * grid.width / nominal_width * fft.fftfreq(grid.width, dtype=torch.float64)
    return torch.hypot(fy, fx).clamp_min(1e-9).log2(), torch.atan2(fy, fx)


def _high_pass(octave: Tensor) -> Tensor:
    """Rises from 0 at half of Nyquist to 1 at Nyquist."""
    return torch.sin(math.pi / 2 * (octave + 1).clamp(0, 1))


def _low_pass(octave: Tensor) -> Tensor:
    """Its square and that of `_high_pass` sum to 1."""
    return _high_pass(-1 - octave)


def _wedges(direction: Tensor, orientations: int) -> Tensor:
    """The angular mask of each orientation. It covers only half of the spectrum, which makes its band complex."""
    order = orientations - 1
    gain = 2 * math.sqrt(4**order / (orientations * math.comb(2 * order, order)))
    preferred = math.pi / orientations * torch.arange(orientations, dtype=torch.float64)
    return gain * torch.cos(direction - preferred[:, None, None]).clamp_min(0) ** order


def halve(spectrum: Tensor) -> Tensor:
    """Keeps the frequencies that the next level's grid holds."""
    for axis in -2, -1:
        quarter = spectrum.shape[axis] // 4
        positive, _, negative = spectrum.split([quarter, 2 * quarter, quarter], axis)
        spectrum = torch.cat([positive, negative], axis)
    return spectrum


def double(spectrum: Tensor) -> Tensor:
    """The transpose of `halve`."""
    for axis in -1, -2:
        positive, negative = spectrum.chunk(2, axis)
        spectrum = torch.cat([positive, torch.zeros_like(spectrum), negative], axis)
    return spectrum


class BandMaps(NamedTuple):
    """Each is an atlas of (batch, map, length). In each group, one component's orientations follow another's."""

    magnitudes: Tensor  # of the bands, and then of their parents
    phases: Tensor  # the bands' real parts, and then the real and the imaginary parts of the phase-doubled parents
    coarsest_real: Tensor  # only the last sheet of the bands' real parts


def band_maps(images: Tensor, bank: FilterBank) -> BandMaps:
    """`images` are (batch, component, height, width), and `bank` has the masks of `Level.bands`."""
    if kernels.can_take(images):
        return BandMaps(*kernels.band_maps(images, bank.kernel))
    return plain_band_maps(images, bank)


def plain_band_maps(images: Tensor, bank: FilterBank) -> BandMaps:
    batch, components = images.shape[:2]
    responses = bank(images.flatten(0, 1))
    # The axes become (batch, component, part, band or parent, orientation, length), then (batch, part, map, length).
    responses = responses.unflatten(2, (2, -1)).unflatten(0, (batch, components))
    responses = responses.movedim(1, 3).flatten(2, 4)
    magnitudes = ((responses * responses).sum(1) + 1e-24).sqrt()

    real, imaginary = responses.unbind(1)
    band_real, x = real.chunk(2, 1)
    _, y = imaginary.chunk(2, 1)
    _, magnitude = magnitudes.chunk(2, 1)
    # A parent x + iy with its phase doubled is (y² - x², 2xy) / magnitude, where magnitude² = x² + y². The real part
    # has that sign as the authors' software measures phase from the imaginary axis.
    twice_cosine = 2 * x / magnitude
    doubled_real = magnitude - twice_cosine * x
    doubled_imaginary = twice_cosine * y
    phases = torch.cat([band_real, doubled_real, doubled_imaginary], 1)
    return BandMaps(magnitudes, phases, band_real[..., bank.atlas.last_sheet])
